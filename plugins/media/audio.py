"""The `audio` decoder."""

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from pipelines import ConfigError, Content, Context, DataError, DeferredSound, register

from .containers import Surveys
from .failures import require, undecodable
from .libsndfile import open_with_libsndfile
from .recording import Recording
from .soundtracks import open_soundtrack, survey_sound
from .wav import open_wav

_HEAD_BYTES = 4096
# At the lower of the two rates. soxr's filter reaches about 100 samples to each side.
_RESAMPLING_MARGIN = 256
_MOST_CHANNELS = 8
_ROUNDED_SECONDS = 1.0


@register.decoder("audio")
class AudioDecoder:
    """Audio, as float32 from -1 to 1 with time first. Needs the extra `audio`.

    ```yaml
    source: {type: jsonl, path: clips.jsonl}   # {"file": "a.flac", "start": 61.5, "seconds": 4.2}
    decode:
      audio: {from: file, rate: 16000, offset: start, duration: seconds}
    ```

    Only the part that a segment or a clip needs is decoded:

    - WAV of 8 to 32 bits or floats, also extensible, RF64 or written to a pipe, is read with NumPy,
      and only the segment's bytes.
    - FLAC, Ogg Vorbis, Opus, MP3, AIFF and other WAV are read with soundfile, from a little before
      the segment. The first 30 s of Opus are read from the start.
    - m4a, WebM, the audio of a video and an MP3 that does not state its length need PyAV, the extra
      `video`. They are read from a second before the segment. They are read from the start within
      the first 30 s, if their frames differ in length, or if the container seeks inexactly.

    A segment equals that slice of the whole file, also when it is resampled. After the first 30 s
    there are two exceptions: AAC and AC-3 make up other noise of the same strength, and Opus at low
    bit rates may be off by a few thousandths.

    Channels keep their format's order. Ogg Opus has the rate that it was made from, where the
    `ffmpeg` program gives 48,000 Hz. A file that is cut short is a bad sample, but FLAC and MP3
    show that only when the missing part is read. It also takes the values of Hugging Face datasets:
    `{bytes, path}`, `{array, sampling_rate}` and `AudioDecoder`.

    Args:
        rate: Resamples to so many Hz. By default each file keeps its rate, with a warning if they
            differ. `stored` confirms that.
        mono: Averages the channels. Otherwise the shape is T x C.
        offset: The field that holds a segment's start in seconds. A null in it means the file's
            start. It warns of an unused field called `offset` or `start`, unless this is `false`.
        duration: The same for a segment's length. A null in it means up to the end.
        end: In place of `duration`, the field that holds the segment's end in seconds.
        tolerance: The seconds by which a segment may end after its file, since manifests round. It
            is then that much shorter. One that ends later, or starts after the end, is a bad
            sample.
    """

    work = "native"

    def __init__(
        self,
        context: Context,
        rate: PositiveInt | Literal["stored"] | None = None,
        mono: bool = True,
        offset: str | Literal[False] | None = None,
        duration: str | Literal[False] | None = None,
        tolerance: Annotated[float, Field(ge=0)] = 0.05,
        end: str | Literal[False] | None = None,
    ) -> None:
        require("The audio decoder", "audio", "soundfile", "soxr")
        if duration and end:
            raise ConfigError("The audio decoder has both duration and end.\nKeep one of them.")
        self._rate = rate if isinstance(rate, int) else None
        self._mono, self._offset, self._duration = mono, offset, duration
        self._end, self._tolerance, self._context = end, tolerance, context
        self._watches_rates, self._first_with_rate = rate is None, dict[int, str]()
        self._unused = {"offset": "offset", "start": "offset"} if offset is None else {}
        if duration is None and end is None:
            self._unused |= {"duration": "duration", "end": "end"}
        self._soundtracks = Surveys(survey_sound)

    def __call__(self, content: Content, sample: dict[str, Any]) -> DeferredSound:
        return self._segment(self._open(content), content.name, sample)

    def from_value(self, value: Any, sample: dict[str, Any]) -> DeferredSound:
        """Sound that Hugging Face `datasets` has decoded, with its channels first."""
        if hasattr(value, "get_all_samples"):
            decoded = value.get_all_samples()
            value = {"array": decoded.data, "sampling_rate": decoded.sample_rate}
        if not (
            isinstance(value, Mapping)
            and value.get("array") is not None
            and value.get("sampling_rate")
        ):
            kind = f"a dict of {', '.join(value)}" if isinstance(value, Mapping) else None
            raise DataError(
                f"the audio decoder got {kind or type(value).__name__}.\nGive it a path, bytes or "
                "{array, sampling_rate}, before any entry that decodes the same field. Samples "
                "without a rate need no decoder."
            )
        recording = Recording.of(_time_first(value["array"]), int(value["sampling_rate"]))
        return self._segment(recording, value.get("path") or "The sound", sample)

    def signature(self) -> list[str]:
        from importlib.metadata import version

        return [version(name) for name in ("soundfile", "soxr", "av") if find_spec(name)]

    def _open(self, content: Content) -> Recording:
        head = content.read(0, _HEAD_BYTES)
        size = len(head) if len(head) < _HEAD_BYTES else content.size
        if not size:
            raise undecodable(content.name, "it is empty")
        if found := open_wav(content, head, size) or open_with_libsndfile(content, head, size):
            return found
        if find_spec("av") is None:
            raise DataError(
                f"{content.name} is damaged, or in a format that needs PyAV, such as m4a.\n"
                'pip install "batch-pipelines[video]"'
            )
        return open_soundtrack(content, self._soundtracks)

    def _segment(self, recording: Recording, name: str, sample: dict[str, Any]) -> DeferredSound:
        if self._watches_rates:
            self._watch_rate(recording.rate, name)
        if self._unused:
            self._watch_segment(recording, name, sample)
        rate = self._rate or recording.rate
        length = (2 * recording.length * rate + recording.rate) // (2 * recording.rate)
        shape = (length,) if self._mono else (length, recording.channels)
        sound = DeferredSound(shape, partial(_decode, recording, rate, self._mono))
        offset, duration = _seconds(sample, self._offset), _seconds(sample, self._duration)
        if (end := _seconds(sample, self._end)) is not None:
            duration = end - (offset or 0)
            if duration <= 0:
                raise DataError(
                    f'"{self._end}" is {end:g}, but the segment of {name} starts at '
                    f"{offset or 0:g}.\nIf it is a length, give it as the decoder's duration."
                )
        if not offset and duration is None:
            return sound
        start = round((offset or 0) * rate)
        stop = length if duration is None else start + round(duration * rate)
        if duration == 0:
            raise DataError(
                f'"{self._duration}" is 0, which leaves nothing of {name}.\n'
                "Make it null to read to the end, or pass loader.on_error=skip."
            )
        if start >= length or stop > length + self._tolerance * rate:
            wanted = "" if duration is None else f" to {stop / rate:.3f} s"
            raise DataError(
                f"{name} ends at {length / rate:.3f} s, but the segment runs from "
                f"{start / rate:.3f} s{wanted}.\nCheck that the offset and the duration are in "
                "seconds. To take what there is of a duration, raise the decoder's tolerance."
            )
        return sound.cut(start, stop)

    def _watch_segment(self, recording: Recording, name: str, sample: dict[str, Any]) -> None:
        """A manifest's row may be about a part of its file."""
        for field, option in self._unused.items():
            with suppress(DataError):  # it holds no seconds
                if field in sample and self._would_cut(option, field, recording, sample):
                    self._unused = {}
                    self._context.doubt(
                        f'A row of {name} has "{field}": {sample[field]}, which the audio decoder '
                        "does not use, so it gives other audio than that segment.\nGive it "
                        f"`{option}: {field}`, or `{option}: false` if the whole file is meant."
                    )

    def _would_cut(
        self, option: str, field: str, recording: Recording, sample: dict[str, Any]
    ) -> bool:
        seconds = _seconds(sample, field)
        if not seconds or option == "offset":
            return bool(seconds)
        start = (_seconds(sample, self._offset) or 0) if option == "duration" else 0
        return start + seconds < recording.length / recording.rate - _ROUNDED_SECONDS

    def _watch_rate(self, rate: int, name: str) -> None:
        self._first_with_rate.setdefault(rate, name)
        if len(self._first_with_rate) > 1 and self._watches_rates:
            self._watches_rates = False
            (low, one), *_, (high, other) = sorted(self._first_with_rate.items())
            self._context.doubt(
                f"The sample rates differ: {one} has {low:,} Hz, and {other} has {high:,} Hz.\n"
                f"Give the audio decoder `rate: {low}` to resample all, or `rate: stored` to keep "
                "each file's own."
            )


def _seconds(sample: dict[str, Any], field: str | Literal[False] | None) -> float | None:
    if not field:
        return None
    if field not in sample:
        raise ConfigError(
            f'The audio decoder takes seconds from the field "{field}", but the samples have only '
            f"{', '.join(sample)}.\nName one of those, or set that option to null."
        )
    value = sample[field]
    if value is None or (isinstance(value, str) and not value):
        return None
    with suppress(TypeError, ValueError):
        if 0 <= (seconds := float(value)) < math.inf:
            return seconds
    raise DataError(
        f'"{field}" is {str(value)[:40]}, which is no number of seconds.\n'
        "Give a number from 0 up or null, or pass loader.on_error=skip."
    )


def _time_first(array: Any) -> Any:
    samples = np.asarray(array)
    if samples.ndim not in (1, 2) or (samples.dtype.kind != "f" and samples.dtype != np.int16):
        raise DataError(
            f"{samples.dtype} of the shape {samples.shape} is no sound.\n"
            "Give floats or int16, with one axis or with the channels first."
        )
    samples = np.atleast_2d(samples)
    return samples if samples.shape[1] <= _MOST_CHANNELS < len(samples) else samples.T


def _decode(recording: Recording, rate: int, mono: bool, start: int, stop: int) -> Any:
    if rate == recording.rate:
        return _mixed(recording.read(start, stop), mono)
    import soxr

    # Only from a moment at which both rates have a sample is the result that of the whole file.
    common = math.gcd(rate, recording.rate)
    stored_step, step = recording.rate // common, rate // common
    margin = -(-_RESAMPLING_MARGIN * rate // min(rate, recording.rate))
    steps = max(0, start - margin) // step
    end = min(recording.length, (stop + margin) * stored_step // step)
    stored = _as_floats(_mixed(recording.read(steps * stored_step, end), mono))
    resampled = soxr.resample(stored, recording.rate, rate)[start - steps * step :]
    if missing := max(0, stop - start - len(resampled)):  # a length of a half, rounded down
        resampled = np.pad(resampled, [(0, missing), (0, 0)][: resampled.ndim])
    return resampled[: stop - start]


def _mixed(samples: Any, mono: bool) -> Any:
    if not mono:
        return samples
    first, *others = samples.T
    if not others:
        return first
    total = first.astype(np.float32)
    for channel in others:  # many times as fast as a mean along so short an axis
        total += channel
    total *= (2**-15 if samples.dtype == np.int16 else 1) / samples.shape[1]
    return total


def _as_floats(samples: Any) -> Any:
    if samples.dtype == np.int16:
        return samples * np.float32(2**-15)
    return np.ascontiguousarray(samples, np.float32)
