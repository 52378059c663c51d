"""The default action: goes through the data as a training loop would, and reports."""

import json
import time
from dataclasses import dataclass, field
from itertools import islice
from operator import length_hint
from typing import TYPE_CHECKING, Any

from pipelines.build import build
from pipelines.cli.group import gathered
from pipelines.cli.summary import format_summary
from pipelines.config.settings import LoaderSettings
from pipelines.forms import flat_fields
from pipelines.options import Positive, Seconds, instantiate
from pipelines.progress import bar
from pipelines.registry import ACTIONS

if TYPE_CHECKING:
    from pipelines.loader import Loader


@dataclass
class Tally:
    """What one rank saw."""

    epochs: int = 0
    batches: int = 0
    samples: int = 0
    padding: int = 0
    skipped: int = 0
    bytes: int = 0
    seconds: float = 0.0
    waiting: float = 0.0
    shapes: dict[str, dict[str, Any]] = field(default_factory=dict)

    def add(self, batch: dict[str, Any]) -> None:
        self.batches += 1
        size = len(next(iter(batch.values()), ()))
        real = int(batch["_valid"].sum()) if "_valid" in batch else size
        self.samples += real
        self.padding += size - real
        for name, value in batch.items():
            self.bytes += _text_bytes(value) if isinstance(value, list) else value.nbytes
            if name not in self.shapes:
                self.shapes[name] = _describe(value)


@ACTIONS.add("run")
@dataclass(frozen=True)
class Run:
    """Runs `epochs` epochs, or until `max_batches`. `step_time` imitates a training step."""

    epochs: Positive = 1
    max_batches: Positive | None = None
    step_time: Seconds = 0.0
    json: bool = False

    def __call__(self, config: dict[str, Any], swept: list[str] | None) -> None:
        options = config.get("loader") or {}
        shown = instantiate(LoaderSettings, options, "loader").progress is not False
        # The epoch's bar is drawn here, where `max_batches` is known.
        with build(
            {**config, "loader": {**options, "progress": "auto" if shown else False}}
        ) as loader:
            tally = self._go_through(loader, shown)
        if tallies := gathered(tally):
            summary = ({} if swept is None else {"overrides": swept}) | _summarise(loader, tallies)
            print(json.dumps(summary) if self.json else format_summary(summary), flush=True)

    def _go_through(self, loader: "Loader", shown: bool) -> Tally:
        tally, started = Tally(), time.perf_counter()
        while tally.epochs < self.epochs and tally.batches != self.max_batches:
            left = self.max_batches - tally.batches if self.max_batches else None
            steps = length_hint(loader) or None  # a stream has none
            total = min(filter(None, (steps, left)), default=None)
            with bar(f"Epoch {loader.epoch}", unit="batches", total=total, shown=shown) as counter:
                asked = time.perf_counter()
                for batch in islice(loader, left):
                    tally.waiting += time.perf_counter() - asked
                    tally.add(flat_fields(batch))
                    counter.update()
                    if self.step_time:
                        time.sleep(self.step_time)
                    asked = time.perf_counter()
            tally.epochs += 1
        tally.skipped = loader._skipped
        tally.seconds = time.perf_counter() - started
        return tally


def _summarise(loader: "Loader", tallies: list[Tally]) -> dict[str, Any]:
    def total(name: str) -> Any:
        return sum(getattr(tally, name) for tally in tallies)

    seconds, choice = max(tally.seconds for tally in tallies), loader._executor.choice
    facts = getattr(loader.source, "facts", {})
    return {
        "samples": total("samples"),
        "batches": total("batches"),
        "epochs": tallies[0].epochs,
        "ranks": len(tallies),
        "dropped_per_epoch": loader._feed.dropped(loader._place()),
        "skipped": total("skipped"),
        "padding": total("padding"),
        "fields": tallies[0].shapes,
        "classes": len(loader.classes or ()),
        "source": {name.replace(" ", "_"): value for name, value in facts.items()},
        "seconds": seconds,
        "samples_per_second": total("samples") / seconds,
        "mb_per_second": total("bytes") / seconds / 1e6,
        "waiting_share": total("waiting") / total("seconds"),
        "mode": choice.mode,
        "workers": choice.workers,
        "mode_reason": choice.reason,
    }


def _describe(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"shape": [len(value)], "dtype": type(value[0]).__name__}
    return {"shape": list(value.shape), "dtype": str(value.dtype).removeprefix("torch.")}


def _text_bytes(values: list[Any]) -> int:
    texts = (v.encode(errors="replace") if isinstance(v, str) else v for v in values)
    return sum(len(text) for text in texts if isinstance(text, bytes))
