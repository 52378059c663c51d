"""Data with no length and no random access."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pipelines.core.errors import ConfigError
from pipelines.core.protocols import Adapter

_MOST_AUTO_PARTS = 8
_STAGES_THAT_ADD_UP = (
    "", "Arrow", "RebatchedArrow", "SelectColumns", "Mapped", "Filtered", "Formatted",
    "BufferShuffled", "InterleavedShards", "VerticallyConcatenatedMultiSources",
)  # fmt: skip


class Stream(Adapter):
    """An iterable, or a function that returns one. It may be read in several parts."""

    def __init__(self, data: Any) -> None:
        self.wrapped = data
        self.name = getattr(getattr(data, "func", data), "__name__", type(data).__name__)
        is_running = isinstance(data, Iterator) and not _is_dataset(data)
        self.once = is_running or getattr(data, "piped", False)
        """Whether it can be read only once, as a pipe or a running generator can."""
        self._used = False
        self.classes = getattr(data, "classes", None)
        shards = getattr(data, "num_shards", None) if hasattr(data, "shard") else None
        self.shards = shards if isinstance(shards, int) else None
        """How many parts its own `shard` method can make."""

    @property
    def usual_parts(self) -> int:
        return 1 if any(map(_depends_on_place, self._stages())) else self.parts_of_first_release

    @property
    def parts_of_first_release(self) -> int:
        """It split streams with steps that depend on a sample's place too, and states say so."""
        is_safe = all(map(_adds_up, self._stages()))
        return min(self.shards or 1, _MOST_AUTO_PARTS) if is_safe else 1

    def _stages(self) -> Iterator[Any]:
        """Of a Hugging Face stream."""
        stages = [getattr(self.wrapped, "_ex_iterable", None)]
        while stages:
            if (stage := stages.pop()) is not None:
                yield stage
                stages += getattr(stage, "ex_iterables", None) or [
                    getattr(stage, "ex_iterable", None)
                ]

    def fingerprint(self) -> Any:
        return getattr(self.wrapped, "fingerprint", lambda: None)()

    def samples(self, epoch: int, part: int, parts: int) -> Iterator[Any]:
        if self.once and (self._used or parts > 1):
            raise ConfigError(
                "A pipe or a running generator can be read only once, and in one part.\n"
                "For more epochs, pass a function that makes the generator, or a file for the pipe."
            )
        self._used, data = True, self.wrapped
        if parts > 1 and self.shards:
            data, parts = data.shard(num_shards=parts, index=part), 1
        if hasattr(data, "set_epoch"):
            data.set_epoch(epoch)
        if parts > 1:
            return self._as_worker(data, _WorkerInfo(part, parts, data))
        return _iterate(data)

    def _as_worker(self, data: Any, info: "_WorkerInfo") -> Iterator[Any]:
        with info.shown():
            samples = _iterate(data)
        while True:
            with info.shown():
                sample = next(samples, _END)
            if not info.was_asked:
                raise ConfigError(
                    f"loader.stream_parts is {info.num_workers}, but {self.name} does not split "
                    "itself, so every part would repeat it.\nSplit it by "
                    "torch.utils.data.get_worker_info(), or leave the option out."
                )
            if sample is _END:
                return
            yield sample


_END = object()


def _adds_up(stage: Any) -> bool:
    """Take, skip and interleaving give other samples in parts than in one piece."""
    name = type(stage).__name__.removesuffix("Iterable").removesuffix("Examples")
    return name in _STAGES_THAT_ADD_UP


def _depends_on_place(stage: Any) -> bool:
    return any(getattr(stage, option, False) for option in ("with_indices", "drop_last_batch"))


def _iterate(data: Any) -> Iterator[Any]:
    samples: Iterator[Any] = iter(data if hasattr(data, "__iter__") else data())
    return samples


def _is_dataset(data: Any) -> bool:
    """Such a one may have `__next__`, and still start anew in `__iter__`."""
    return any(base.__name__ == "IterableDataset" for base in inspect.getmro(type(data)))


class _WorkerInfo:
    """What `get_worker_info()` gives a part, so that code written for DataLoader splits itself."""

    def __init__(self, part: int, parts: int, dataset: Any) -> None:
        import torch

        self._part, self.num_workers, self.dataset = part, parts, dataset
        self.seed = torch.initial_seed()
        self.was_asked = False

    @property
    def id(self) -> int:
        self.was_asked = True
        return self._part

    @contextmanager
    def shown(self) -> Iterator[None]:
        from torch.utils.data._utils import worker

        usual, worker._worker_info = worker._worker_info, self  # type: ignore[assignment]
        try:
            yield
        finally:
            worker._worker_info = usual
