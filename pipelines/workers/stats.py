"""The figures that a loader always keeps. They cost two looks at the clock for each batch."""

from time import perf_counter
from typing import Any

import numpy as np

from pipelines.core.steps import Step


class Stats:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.skipped = self._batches = self._samples = self._padding = 0
        self._waiting = self._training = self._unfinished = 0.0
        self._since = perf_counter()

    def begin_pass(self) -> None:
        """The time between passes, as for validation, counts neither way."""
        self._since = perf_counter()

    def answered(self) -> None:
        now = perf_counter()
        self._waiting += now - self._since
        self._since = now
        self._batches += 1

    def asked(self) -> None:
        now = perf_counter()
        self._training += now - self._since
        self._since = now

    def count(self, step: Step) -> None:
        self._unfinished += step.unfinished()
        step = step.completed()
        padding = 0 if step.repeats is None else int(np.count_nonzero(step.repeats))
        self._samples += len(step.indices) - padding
        self._padding += padding

    @property
    def samples_with_pieces(self) -> float:
        """Under packing, each piece of a long sample counts as its share, and not only the last."""
        return self._samples + self._unfinished

    def figures(self) -> dict[str, Any]:
        seconds, samples = self._waiting + self._training, self.samples_with_pieces
        return {
            "batches": self._batches,
            "samples": self._samples,
            "padding": self._padding,
            "skipped": self.skipped,
            "seconds": seconds,
            "waiting_seconds": self._waiting,
            "waiting_share": self._waiting / seconds if seconds else 0.0,
            "samples_per_second": samples / seconds if seconds else 0.0,
        }
