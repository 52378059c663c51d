"""Hands batches over as tensors, pinned or on a device if asked."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from pipelines.batch.containers import changed_within, rebuilt
from pipelines.batch.stacking import Ragged
from pipelines.batch.type_watch import TypeWatch
from pipelines.core.errors import ConfigError
from pipelines.core.progress import notice
from pipelines.core.sample_structure import Views
from pipelines.core.sequences import Sequences

# Truth values, whole numbers, and the floats and complex numbers that torch has.
_TORCH_TYPES = frozenset("?bBhHiIlLqefdFD")


class Delivery:
    def __init__(
        self, pin_memory: bool, device: str | None, collated_here: bool, types_may_vary: bool = True
    ) -> None:
        self._collated_here, self._types_may_vary = collated_here, types_may_vary
        self._wanted = pin_memory, _parse(device)
        self._settled: tuple[bool, torch.device | None] | None = None
        self._watch = TypeWatch()

    def for_a_pass(self) -> Callable[[Any], Any]:
        # Not before the first pass: asking about CUDA would spoil it for a launcher that forks.
        self._settled = self._settled or _within_reach(*self._wanted)
        pin, device = self._settled
        as_tensors = self._watched_as_tensors if self._types_may_vary else _as_tensors
        convert = as_tensors if self._collated_here else lambda batch: batch
        if device is not None and device.type == "cuda":
            side = _side_stream(
                torch.cuda.current_device() if device.index is None else device.index
            )
            return lambda batch: _copied_on(side, convert(batch))
        if device is not None:
            return lambda batch: changed_within(convert(batch), "to", lambda each: each.to(device))
        if pin:
            return lambda batch: changed_within(convert(batch), "pin_memory", _pinned)
        return convert

    def _watched_as_tensors(self, batch: Any) -> Any:
        self._watch.look_at(batch)
        return _as_tensors(batch)


def _parse(device: str | None) -> torch.device | None:
    try:
        return None if device is None else torch.device(device)
    except RuntimeError:
        raise ConfigError(
            f'loader.device is "{device}".\nGive a device such as cuda, cuda:1, mps or cpu.'
        ) from None


def _within_reach(pin: bool, device: torch.device | None) -> tuple[bool, torch.device | None]:
    if pin and not torch.cuda.is_available():
        notice("loader.pin_memory has no effect, since there is no CUDA device.")
        pin = False
    if device is None or device.type == "cpu":
        return pin, None
    backend = getattr(torch, device.type, None)
    if hasattr(backend, "is_available") and not backend.is_available():  # type: ignore[union-attr]
        notice(f"loader.device is {device}, but there is no such device. Batches stay on the CPU.")
        return pin, None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ConfigError(
            f"loader.device is {device}, but there are {torch.cuda.device_count()} CUDA devices.\n"
            "Pass loader.device=cuda for the current one."
        )
    return pin, device


def _as_tensors(value: Any) -> Any:
    """Lists hold what could not be stacked, and an array stays one if torch lacks its type."""
    if type(value) is dict:
        return {name: _as_tensors(item) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        if value.dtype.char in _TORCH_TYPES:
            return torch.from_numpy(value)
        # NumPy gives large Python ints a second uint64 type, which torch does not know.
        return torch.from_numpy(value.view(np.uint64)) if value.dtype.char == "Q" else value
    if type(value) in (Views, Ragged, Sequences):
        return list(map(_as_tensors, value))
    return rebuilt(value, _as_tensors) if isinstance(value, tuple) else value


def _pinned(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value.pin_memory()
    return pinnable(value).pin_memory() if _is_plain(value) else value


def _is_plain(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_cpu and value.layout == torch.strided


def pinnable(tensor: torch.Tensor) -> torch.Tensor:
    """Pinning copies into the same strides, which fails where elements share memory."""
    return tensor.contiguous() if 0 in tensor.stride() else tensor


@cache
def _side_stream(device: int) -> torch.cuda.Stream:
    """One for all passes, since the allocator keeps cached memory apart for each stream."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


def _copied_on(side: torch.cuda.Stream, batch: Any) -> Any:
    """Copies on a stream of its own, so a copy runs beside the kernels of the step before.

    The host is ahead of the device in a training loop, so no batch has to be held back for that.
    """
    main = torch.cuda.current_stream(side.device)
    batch = changed_within(batch, "to", partial(_copy, side, main))
    main.wait_stream(side)
    return batch


def _copy(side: torch.cuda.Stream, main: torch.cuda.Stream, value: Any) -> Any:
    if not _is_plain(value):  # its memory is out of reach, or another stream may be writing it
        return value.to(side.device)
    with torch.cuda.stream(side):
        tensor = _pinned(value).to(side.device, non_blocking=True)
    # Or the allocator would reuse the memory while the main stream still reads it.
    tensor.record_stream(main)
    return tensor
