"""Sound that only FFmpeg reads, such as m4a or that of a video."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from pipelines import Content, DataError

from .containers import Surveys, opened, require_whole
from .failures import undecodable
from .recording import SECONDS_WORTH_A_SEEK, Recording

_RUN_UP_SECONDS = 1
# After a seek in Ogg, for one, packets may come with other times.
_SEEK_EXACTLY = {"mov", "matroska", "mpegts", "mp3", "aac"}
_PACKETS_OF_THE_TAIL = 32


class Beat(NamedTuple):
    """Of a stream whose frames are of one length and leave no gaps, so that times give places."""

    time: int
    """Of the second frame, since the first may be cut."""
    place: int
    samples_a_frame: int
    ticks_a_frame: float

    def place_of(self, time: int) -> int:
        return self.place + round((time - self.time) / self.ticks_a_frame) * self.samples_a_frame

    def time_of(self, place: int) -> int:
        return self.time + int((place - self.place) / self.samples_a_frame * self.ticks_a_frame)


class Soundtrack(NamedTuple):
    rate: int
    length: int
    channels: int
    beat: Beat | None


def open_soundtrack(content: Content, surveys: Surveys[Soundtrack]) -> Recording:
    track = surveys.of(content)
    return Recording(track.rate, track.length, track.channels, partial(_read, content, track))


def survey_sound(content: Content) -> Soundtrack:
    require_whole(content)
    with opened(content) as container:
        stream = _stream_of(container, content)
        times, firsts, tail = [], list[Any](), list[Any]()
        for packet in container.demux(stream):
            if len(firsts) < 2:
                firsts += packet.decode()
            elif packet.size:
                times.append(packet.pts)
                tail = [*tail[-_PACKETS_OF_THE_TAIL:], packet]
        if not firsts:
            raise undecodable(content.name, "its sound is empty")
        rate, channels = firsts[0].sample_rate, len(firsts[0].layout.channels)
        if beat := _beat_of(firsts, times, float(rate * stream.time_base)):
            lasts = [frame for packet in (*tail, None) for frame in stream.decode(packet)]
            if lasts and lasts[-1].pts is not None:
                length = beat.place_of(lasts[-1].pts) + lasts[-1].samples
                can_seek = container.format.name.split(",")[0] in _SEEK_EXACTLY
                return Soundtrack(rate, length, channels, beat if can_seek else None)
    with opened(content) as container:
        length = sum(frame.samples for frame in container.decode(_stream_of(container, content)))
    return Soundtrack(rate, length, channels, None)


def _stream_of(container: Any, content: Content) -> Any:
    if not container.streams.audio:
        raise DataError(
            f"{content.name} has no sound.\n"
            "Leave such samples out with subset.where or loader.on_error=skip."
        )
    stream = container.streams.best("audio") or container.streams.audio[0]
    if stream.codec_context is None:
        raise undecodable(content.name, "FFmpeg does not know how its sound is coded")
    stream.thread_count = 1
    return stream


def _beat_of(firsts: list[Any], times: list[Any], samples_a_tick: float) -> Beat | None:
    if len(firsts) != 2 or not times or None in times or firsts[1].pts is None:
        return None
    first, second = firsts
    beat = Beat(second.pts, first.samples, second.samples, second.samples / samples_a_tick)
    drift = (np.array(times) - beat.time) / beat.ticks_a_frame - np.arange(1, len(times) + 1)
    return beat if np.abs(drift).max() < 0.25 else None


def _read(content: Content, track: Soundtrack, start: int, stop: int) -> Any:
    seeks = track.beat is not None and start > SECONDS_WORTH_A_SEEK * track.rate
    for beat in (track.beat, None) if seeks else (None,):
        with opened(content) as container:
            frames = _placed(container, _stream_of(container, content), track, beat, start)
            if (samples := _gathered(content, track, frames, start, stop)) is not None:
                return samples
    raise undecodable(content.name, "it has fewer samples than its timestamps say")


def _placed(
    container: Any, stream: Any, track: Soundtrack, beat: Beat | None, start: int
) -> Iterator[tuple[int, Any]]:
    """Frames with the place of their first sample. None come if a seek overshoots."""
    place = 0
    if beat:
        container.seek(beat.time_of(start - _RUN_UP_SECONDS * track.rate), stream=stream)
    frames = container.decode(stream)
    if beat:
        first = next(islice(frames, 1, None), None)
        if first is None or first.pts is None:
            return
        place = beat.place_of(first.pts) + first.samples
        if place > start - _RUN_UP_SECONDS * track.rate // 2:
            return
    for frame in frames:
        yield place, frame
        place += frame.samples


def _gathered(
    content: Content, track: Soundtrack, frames: Iterator[tuple[int, Any]], start: int, stop: int
) -> Any:
    samples = np.empty((stop - start, track.channels), np.float32)
    for place, frame in frames:
        if (frame.sample_rate, len(frame.layout.channels)) != (track.rate, track.channels):
            raise undecodable(content.name, "its sample rate or its channels change on the way")
        if place + frame.samples > start:
            part = _floats(frame, track.channels)[max(0, start - place) : stop - place]
            samples[max(0, place - start) :][: len(part)] = part
        if place + frame.samples >= stop:
            return samples
    return None


def _floats(frame: Any, channels: int) -> Any:
    values = frame.to_ndarray()
    values = values.T if frame.format.is_planar else values.reshape(-1, channels)
    if values.dtype.kind == "f":
        return values
    half = np.float32(2.0 ** (8 * values.itemsize - 1))
    return values / half - (values.dtype.kind == "u")
