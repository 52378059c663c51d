"""Hands batches over as tensors, pinned or on a device if asked."""

from collections import UserDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from pipelines.core.errors import ConfigError
from pipelines.core.progress import notice
from pipelines.core.sample_structure import TupleBatch


class Delivery:
    def __init__(self, pin_memory: bool, device: str | None, collated_here: bool) -> None:
        self._collated_here = collated_here
        self._wanted = pin_memory, _parse(device)
        self._settled: tuple[bool, torch.device | None] | None = None

    def for_a_pass(self) -> Callable[[Any], Any]:
        # Not before the first pass: asking about CUDA would spoil it for a launcher that forks.
        self._settled = self._settled or _within_reach(*self._wanted)
        pin, device = self._settled
        convert = _as_tensors if self._collated_here else lambda batch: batch
        if device is not None and device.type == "cuda":
            side = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
            return lambda batch: _copied_on(side, convert(batch))
        if device is not None:
            return lambda batch: _each_tensor(convert(batch), lambda tensor: tensor.to(device))
        if pin:
            return lambda batch: _each_tensor(convert(batch), torch.Tensor.pin_memory)
        return convert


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
    """Lists are left alone: they hold what could not be stacked."""
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value)
    if type(value) is dict:
        return {name: _as_tensors(item) for name, item in value.items()}
    return _rebuilt(value, _as_tensors) if isinstance(value, tuple) else value


def _each_tensor(value: Any, change: Callable[[torch.Tensor], Any]) -> Any:
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, Mapping):
        changed = {name: _each_tensor(item, change) for name, item in value.items()}
        # A tokenizer's batch is a UserDict, and its users rely on its methods.
        return type(value)(changed) if isinstance(value, UserDict) else changed
    if isinstance(value, list | tuple):
        return _rebuilt(value, lambda item: _each_tensor(item, change))
    return value


def _rebuilt(sequence: Any, change: Callable[[Any], Any]) -> Any:
    items = [change(item) for item in sequence]
    if isinstance(sequence, TupleBatch):
        return TupleBatch(items, change(sequence.added))
    return type(sequence)(*items) if hasattr(sequence, "_fields") else type(sequence)(items)


def _copied_on(side: torch.cuda.Stream, batch: Any) -> Any:
    """Copies on a stream of its own, so a copy runs beside the kernels of the step before.

    The host is ahead of the device in a training loop, so no batch has to be held back for that.
    """
    with torch.cuda.stream(side):
        batch = _each_tensor(batch, lambda t: t.pin_memory().to(side.device, non_blocking=True))
    main = torch.cuda.current_stream(side.device)
    main.wait_stream(side)
    # Or the allocator would reuse the memory while the main stream still reads it.
    _each_tensor(batch, lambda tensor: tensor.record_stream(main))
    return batch
