"""Sound that is not decoded yet, with the part of it that is wanted."""

from collections.abc import Callable

import numpy as np

from pipelines.core.errors import DataError
from pipelines.core.protocols import Array

_INT16_STEP = np.float32(2**-15)


class DeferredSound:
    """Stands for float32 audio of the `shape` (time,) or (time, channels), until it is needed.

    `decode(start, stop)` gives those samples: floats, or int16, which is scaled to -1 up to 1.
    """

    __slots__ = ("_channels", "_decode", "_times")

    def __init__(self, shape: tuple[int, ...], decode: Callable[[int, int], Array]) -> None:
        self._times, self._channels, self._decode = range(shape[0]), tuple(shape[1:]), decode

    def __len__(self) -> int:
        return len(self._times)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self._times), *self._channels

    def cut(self, start: int, stop: int, stride: int = 1) -> "DeferredSound":
        """As `[start:stop:stride]` of the array."""
        if stride < 1:
            raise ValueError(f"The stride is {stride}. Give one from 1 up.")
        part = DeferredSound(self.shape, self._decode)
        part._times = self._times[start:stop:stride]
        return part

    def realise(self) -> Array:
        """Decodes it into a new array."""
        return self.realise_into(np.empty(self.shape, np.float32))

    def realise_into(self, out: Array) -> Array:
        if not (times := self._times):
            return out
        samples = self._decode(times[0], times[-1] + 1)
        expected = times[-1] + 1 - times[0], *self._channels
        if samples.shape != expected or (samples.dtype.kind != "f" and samples.dtype != np.int16):
            raise DataError(
                f"a decoder of sound gave {samples.dtype} of the shape {samples.shape}.\n"
                f"Make it return floats or int16 of the shape {expected}."
            )
        out[...] = samples[:: times.step]
        if samples.dtype == np.int16:  # faster than one call that converts as it multiplies
            out *= _INT16_STEP
        return out
