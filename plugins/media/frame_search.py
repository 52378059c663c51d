"""Decodes the wanted frames of a video, and as few others as it can."""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Any

from pipelines import Content

from .containers import opened
from .failures import undecodable
from .frame_index import FrameIndex, all_frames, packets_of, stream_of

_FRAMES_WORTH_A_SEEK = 8
# Some containers seek by the time of decoding, and land after the key frame that was asked for.
_KEYS_TRIED = 3
# In HEVC, a frame that is marked as no reference may still be one for a higher layer.
_MARK_UNNEEDED_FRAMES = {"h264"}


def frames_at(content: Content, index: FrameIndex, numbers: list[int]) -> Iterator[Any]:
    wanted = deque(numbers)
    if index.times is not None:
        # FFmpeg need not decode a frame to learn about a stream that has been surveyed.
        with opened(content, **({"codec_whitelist": "none"} if index.is_plain else {})) as file:
            yield from _by_time(file, stream_of(file, content), index, wanted)
    if wanted:
        with opened(content) as file:
            yield from _by_count(file, stream_of(file, content), index, wanted)
    if wanted:
        raise undecodable(content.name, f"its frame {wanted[0]:,} is missing")


def _by_time(container: Any, stream: Any, index: FrameIndex, wanted: deque[int]) -> Iterator[Any]:
    """Takes the frames that it finds off `wanted`, and stops at one that it does not find."""
    times, codec = set(index.times[list(wanted)].tolist()), stream.codec_context
    skips = index.is_plain and codec.name in _MARK_UNNEEDED_FRAMES
    frames: Iterator[Any] = _decoded(packets_of(container, stream), codec, times if skips else None)
    reached = 0
    while wanted:
        key = int(index.keys.searchsorted(wanted[0], "right")) - 1
        if key >= 0 and index.keys[key] > reached + _FRAMES_WORTH_A_SEEK:
            packets = _from_key(container, stream, index, key)
            frames = _decoded(packets, codec, times if skips else None)
        time = index.times[wanted[0]]
        frame = next((each for each in frames if each.pts is None or each.pts >= time), None)
        if frame is None or frame.pts != time:
            return
        reached = wanted.popleft()
        yield frame


def _from_key(container: Any, stream: Any, index: FrameIndex, key: int) -> Iterator[Any]:
    """The packets from that key frame on, or none if no seek finds it."""
    import av

    time = int(index.times[index.keys[key]])
    for earlier in index.keys[key::-1][:_KEYS_TRIED]:
        try:
            container.seek(int(index.times[earlier]), stream=stream)
        except av.FFmpegError:
            break
        packets = packets_of(container, stream)
        keys = (each for each in packets if each.is_keyframe and each.pts is not None)
        first = next((each for each in keys if each.pts >= time), None)
        if first is not None and first.pts == time:
            return chain([first], packets)
    return iter(())


def _decoded(packets: Iterator[Any], codec: Any, needed: set[int] | None) -> Iterator[Any]:
    """With the times that are `needed`, other frames are skipped unless one depends on them."""
    for packet in packets:
        if needed is not None:
            codec.skip_frame = "DEFAULT" if packet.pts in needed else "NONREF"
        yield from packet.decode()


def _by_count(container: Any, stream: Any, index: FrameIndex, wanted: deque[int]) -> Iterator[Any]:
    for number, frame in enumerate(all_frames(container, stream)):
        if number == wanted[0]:
            if index.times is not None and frame.pts != index.times[number]:
                return
            wanted.popleft()
            yield frame
            if not wanted:
                return
