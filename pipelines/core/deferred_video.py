"""Frames that are not decoded yet, with those that are wanted and the geometry for each."""

import copy
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import DTypeLike

from pipelines.core.declared import Frames
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.edits import Edit
from pipelines.core.errors import DataError
from pipelines.core.protocols import Array, Indices

BLACK = -1
"""In place of a frame's number."""


class DeferredVideo:
    """Stands for frames of the `shape` T x H x W x C.

    `decode(numbers)` gets a rising list, and yields those frames one at a time.
    """

    declared = Frames

    def __init__(
        self,
        shape: tuple[int, ...],
        decode: Callable[[list[int]], Iterable[Array]],
        dtype: DTypeLike = np.uint8,
    ) -> None:
        self._decode, self.dtype = decode, np.dtype(dtype)
        self._numbers: Indices = np.arange(shape[0])
        self._frame = DeferredImage(tuple(shape[1:]), _nothing)

    @classmethod
    def of(cls, frames: Array, channels_first: bool = False) -> "DeferredVideo":
        """Frames that are at hand."""
        frames = np.asarray(frames.transpose(0, 2, 3, 1) if channels_first else frames)
        video = cls(frames.shape, lambda numbers: (frames[each] for each in numbers), frames.dtype)
        video._frame = video._frame._replace(channels_first=channels_first)
        return video

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self._numbers), *self._frame.shape

    @property
    def size(self) -> tuple[int, int]:
        return self._frame.size

    @property
    def channels_first(self) -> bool:
        return self._frame.channels_first

    def cut(self, start: int, stop: int, stride: int = 1) -> "DeferredVideo":
        """As `[start:stop:stride]` of the array."""
        return self.take(np.arange(*slice(start, stop, stride).indices(len(self))))

    def take(self, places: list[int] | Indices) -> "DeferredVideo":
        """The frames at these places, in any order. -1 stands for a black one."""
        video = copy.copy(self)
        video._numbers = np.array(places, np.int64)
        is_real = video._numbers != BLACK
        video._numbers[is_real] = self._numbers[video._numbers[is_real]]
        return video

    def then(self, *edits: Edit) -> "DeferredVideo":
        video = copy.copy(self)
        video._frame = self._frame.then(*edits)
        return video

    def realise(self) -> Array:
        """Decodes it into a new array."""
        frames = np.empty(self.shape, self.dtype)
        for place, frame in self.frames():
            frames[place] = frame
        return frames.view(Frames)

    def frames(self) -> Iterator[tuple[int, Array]]:
        """Each with its place. Only one is ever held at its stored size."""
        places: dict[int, list[int]] = {}
        for place, number in enumerate(self._numbers.tolist()):
            places.setdefault(number, []).append(place)
        for place in places.pop(BLACK, ()):
            yield place, np.zeros(self._frame.shape, self.dtype)
        numbers, count = sorted(places), 0
        for count, stored in enumerate(self._decode(numbers) if numbers else (), 1):
            if count > len(numbers):
                break
            frame = self._edited(stored)
            for place in places[numbers[count - 1]]:
                yield place, frame
        if count != len(numbers):
            raise DataError(
                f"a decoder of video was asked for {len(numbers)} frames, and gave "
                f"{'more' if count > len(numbers) else count}.\nMake it yield one for each number."
            )

    def _edited(self, stored: Array) -> Array:
        if (stored.shape, stored.dtype) != (self._frame.stored_shape, self.dtype):
            raise DataError(
                f"a decoder of video gave a frame of {stored.dtype} of the shape {stored.shape}.\n"
                f"Make it yield {self.dtype} of the shape {self._frame.stored_shape}."
            )
        return self._frame._replace(decode=lambda _: stored).realise()


def _nothing(factor: int) -> Array:
    raise NotImplementedError
