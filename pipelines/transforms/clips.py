"""Transforms that cut a stretch of time from sound, video or any array whose time comes first."""

from typing import Any, Literal

import numpy as np

from pipelines.components.options import OptionError, Positive
from pipelines.components.registry import register
from pipelines.core.columns import as_numbers, is_numeric
from pipelines.core.declared import Frames, kind_of
from pipelines.core.deferred import is_deferred, realised
from pipelines.core.deferred_sound import DeferredSound
from pipelines.core.deferred_video import BLACK, DeferredVideo
from pipelines.core.errors import SampleError, listed
from pipelines.core.protocols import Array, BuiltIn, Columns
from pipelines.core.work import Work
from pipelines.transforms.draws import Draws
from pipelines.transforms.field_choice import Fields, as_names, named_fields, numeric_fields
from pipelines.transforms.visual_fields import DEFERRED_KINDS

_CUT_UNDECODED = DeferredSound, DeferredVideo


class _Clip(BuiltIn):
    """Draws once for a sample, and cuts all its fields at the same places.

    Args:
        length: How many frames, or samples of audio, to take.
        stride: Takes every so many. Audio is not filtered first, so lower its rate with the
            decoder's `rate` instead.
        short: For a sample shorter than `(length - 1) * stride + 1`. `pad` adds silence or black
            frames, and `loop` starts over. `keep` gives what there is, for the `pad` transform.
        fields: By default all decoded audio and video, and arrays called `audio` or `video` or
            ending in `_audio` or `_video`. Failing those, the only array.
    """

    work = Work.LIGHT
    takes_deferred = DEFERRED_KINDS
    _draws_needed = 0

    def __init__(
        self,
        length: Positive,
        stride: Positive = 1,
        short: Literal["error", "pad", "loop", "keep"] = "error",
        fields: Fields = None,
    ) -> None:
        self._length, self._stride, self._short, self._fields = length, stride, short, fields
        self._span = (length - 1) * stride + 1
        self.cacheable = not self._draws_needed

    def _start(self, spare: int, draws: list[float]) -> int:
        raise NotImplementedError

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        names = named_fields(columns, self._fields or _timed_fields(columns))
        wholes = realised({name: columns[name] for name in names}, keep=_CUT_UNDECODED)
        clips: dict[str, list[Any]] = {name: [] for name in names}
        for position, drawn in enumerate(draws.uniform(self._draws_needed).tolist()):
            values = {name: _timed(name, wholes[name][position], position) for name in names}
            total = self._common_length(values, position)
            start = self._start(max(0, total - self._span), drawn)
            for name, value in values.items():
                is_whole = total >= self._span or self._short == "keep"
                clips[name].append(self._cut(value, start) if is_whole else self._filled(value))
        return {**columns, **clips}

    def lengths_after(self, field: str, lengths: Array) -> Array | None:
        if self._fields is None:  # which are meant shows only in the samples
            return None
        if field not in as_names(self._fields):
            return lengths
        if self._short == "keep":
            kept: Array = np.minimum(-(-lengths // self._stride), self._length)
            return kept
        return np.full_like(lengths, self._length)

    def _common_length(self, values: dict[str, Any], position: int) -> int:
        lengths = {name: len(value) for name, value in values.items()}
        name, total = next(iter(lengths.items()))
        if len(set(lengths.values())) > 1:
            raise SampleError(
                position,
                f"one clip cannot fit fields of different lengths: {lengths}.\n"
                "Choose some with the `fields` option. Separate clips do not keep a video and its "
                "sound in step.",
            )
        if total < self._span and (self._short == "error" or (self._short == "loop" and not total)):
            raise SampleError(
                position,
                f'"{name}" is {total:,} long, and the clip spans {self._span:,}.\nGive the clip '
                "the option short=pad, short=loop or short=keep, or pass loader.on_error=skip.",
            )
        return total

    def _cut(self, value: Any, start: int) -> Any:
        if isinstance(value, _CUT_UNDECODED):
            return value.cut(start, start + self._span, self._stride)
        return value[start : start + self._span : self._stride]

    def _filled(self, value: Any) -> Any:
        """The clip of a value that is too short for it."""
        places = np.arange(0, self._span, self._stride)
        places = places % len(value) if self._short == "loop" else places[places < len(value)]
        if isinstance(value, DeferredVideo):
            return value.take(
                np.pad(places, (0, self._length - len(places)), constant_values=BLACK)
            )
        shape = self._length, *value.shape[1:]
        if isinstance(value, DeferredSound):
            return DeferredSound(shape, lambda a, b: _spread(value.realise(), places, shape)[a:b])
        return _spread(value, places, shape)


@register.transform("center_clip")
class CenterClip(_Clip):
    """Takes a clip from the middle of a video, of audio, or of any array with time first.

    See `random_clip`.
    """

    def _start(self, spare: int, draws: list[float]) -> int:
        return spare // 2


@register.transform("random_clip")
class RandomClip(_Clip):
    """Takes a clip from a random place of a video, of audio, or of any array with time first.

    All fields are cut at the same places, as a noisy and a clean recording need, so they must be
    equally long. A video and its audio are not, and cannot be cut to the same stretch of time. Put
    the clip before `to_tensor`, `cache` and transforms of your own, which decode all that is left.
    """

    _draws_needed = 1

    def _start(self, spare: int, draws: list[float]) -> int:
        return int(draws[0] * (spare + 1))


def _spread(values: Array, places: Array, shape: tuple[int, ...]) -> Array:
    clip = np.zeros_like(values, shape=shape)
    clip[: len(places)] = values[places]
    return clip


def _timed_fields(columns: Columns) -> list[str]:
    arrays = [name for name, first in numeric_fields(columns, None).items() if first.ndim]
    found = [
        name
        for name, column in columns.items()
        if isinstance(column[0], _CUT_UNDECODED)
        or kind_of(column[0]) is Frames
        or (name in arrays and name.rpartition("_")[2] in ("audio", "video"))
    ]
    if not found and len(arrays) != 1:
        raise OptionError(
            f"fields: none of {listed(columns)} is plainly sound or video.\nName the fields to "
            "cut. Files need a decoder first, as in decode: {audio: {}} or decode: {video: {}}."
        )
    return found or arrays


def _timed(name: str, value: Any, position: int) -> Any:
    numbers = as_numbers(value)
    if is_deferred(numbers) or (is_numeric(numbers) and numbers.ndim):
        return numbers
    raise SampleError(
        position,
        f'"{name}" holds {type(value).__name__}, of which no clip can be cut.\nGive it arrays. A '
        f"file needs a decoder first, as in decode: {{{name}: {{type: audio}}}}.",
    )
