"""Finds which frames a video has. The count in its header is often wrong or missing."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pipelines import Content, DataError

from .containers import opened, require_whole
from .failures import undecodable

# In these, each packet is one frame, and has the time at which that is shown.
_PLAIN_FORMATS = {"mov", "matroska", "avi", "flv", "ivf"}
_PLAIN_CODECS = {
    "h264", "hevc", "vp8", "vp9", "av1", "mpeg4", "mjpeg", "prores", "ffv1", "rawvideo",
}  # fmt: skip
_LONGEST_EMPTY_MPEG4_FRAME = 8
_VP8_IS_SHOWN = 0x10


class Turn(NamedTuple):
    """What makes a stored frame upright, in this order."""

    transposes: bool = False
    flips_rows: bool = False
    flips_columns: bool = False


class FrameIndex(NamedTuple):
    length: int
    height: int
    width: int
    """As stored."""
    turn: Turn
    times: Any
    """Of each frame. None where they cannot tell frames apart, which then have to be counted."""
    keys: Any
    """The numbers of the frames at which decoding can start."""
    is_plain: bool
    """Whether a packet's time is that of its frame."""

    @property
    def nbytes(self) -> int:
        return 8 * (self.length + len(self.keys))


def stream_of(container: Any, content: Content) -> Any:
    import av

    cover = av.stream.Disposition.attached_pic
    streams = [each for each in container.streams.video if not each.disposition & cover]
    if not streams:
        raise DataError(
            f"{content.name} has no video stream.\n"
            "Read sound with the audio decoder, or pass loader.on_error=skip."
        )
    if streams[0].codec_context is None:
        raise undecodable(content.name, "FFmpeg does not know how its video is coded")
    streams[0].thread_count = 1  # the loader's workers use the cores
    return streams[0]


def packets_of(container: Any, stream: Any) -> Iterator[Any]:
    """Without the empty ones by which Theora repeats a frame. The last, which flushes, stays."""
    return (each for each in container.demux(stream) if each.size or each.dts is None)


def all_frames(container: Any, stream: Any) -> Iterator[Any]:
    return (frame for packet in packets_of(container, stream) for frame in packet.decode())


def survey_video(content: Content) -> FrameIndex:
    require_whole(content)
    with opened(content) as container:
        if index := _from_packets(container, stream_of(container, content)):
            return index
    with opened(content) as container:
        first, marks = None, []
        for frame in all_frames(container, stream_of(container, content)):
            first = first or frame
            marks.append((frame.pts, frame.key_frame))
    if first is None:
        raise undecodable(content.name, "its video has no frames")
    return _index(first, marks, is_plain=False)


def _from_packets(container: Any, stream: Any) -> FrameIndex | None:
    """Decodes only the first frame. None if the packets may not be the frames."""
    form, codec = container.format.name.split(",")[0], stream.codec_context.codec.canonical_name
    if form not in _PLAIN_FORMATS or codec not in _PLAIN_CODECS:
        return None
    if form == "avi" and stream.codec_context.has_b_frames:  # AVI stores no times of showing
        return None
    first, marks = None, []
    for packet in packets_of(container, stream):
        if first is None:
            first = next(iter(packet.decode()), None)
        if packet.size and not packet.is_discard:
            if packet.pts is None or _may_show_nothing(codec, packet):
                return None
            marks.append((packet.pts, packet.is_keyframe))
    if first is None or first.pts is None:
        return None
    # The frames of a cut that need what was before it are never shown.
    marks = sorted(mark for mark in marks if mark[0] >= first.pts)
    index = _index(first, marks, is_plain=True)
    return index if marks and index.times is not None and marks[0][0] == first.pts else None


def _may_show_nothing(codec: str, packet: Any) -> bool:
    if codec == "vp8":
        return not memoryview(packet)[0] & _VP8_IS_SHOWN
    return codec == "mpeg4" and packet.size <= _LONGEST_EMPTY_MPEG4_FRAME


def _index(first: Any, marks: list[tuple[Any, bool]], is_plain: bool) -> FrameIndex:
    stamps = [time for time, _ in marks]
    times = None if None in stamps or (np.diff(stamps) <= 0).any() else np.array(stamps, np.int64)
    keys = np.flatnonzero([is_key for _, is_key in marks])
    return FrameIndex(len(marks), first.height, first.width, _turn(first), times, keys, is_plain)


def _turn(frame: Any) -> Turn:
    """Of the display matrix, to the nearest quarter turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Turn()
    x_from_x, y_from_x, _, x_from_y, y_from_y = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(y_from_x) > abs(x_from_x):
        return Turn(True, y_from_x < 0, x_from_y < 0)
    return Turn(False, y_from_y < 0, x_from_x < 0)
