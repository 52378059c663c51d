"""The default action: goes through the data as a training loop would, and reports."""

import json
import math
import time
from dataclasses import dataclass
from itertools import islice
from operator import length_hint
from typing import Any

from pipelines.assembly.pipeline import assemble
from pipelines.cli.process_group import gathered
from pipelines.cli.terminal import (
    execution,
    labelled,
    spelled_facts,
    spelled_fetching,
    spelled_fields,
)
from pipelines.components.options import Positive, Seconds
from pipelines.components.registry import ACTIONS
from pipelines.core.errors import counted
from pipelines.core.progress import bar
from pipelines.core.sample_structure import flat_fields
from pipelines.diagnostics.inspection import describe_batch, facts_of
from pipelines.diagnostics.variations import without_epoch_bar, world_of
from pipelines.loader import Loader
from pipelines.storage.remote.links import FIGURES


@ACTIONS.add("run")
@dataclass(frozen=True)
class RunAction:
    """Goes through the data as a training loop would, and prints a summary. This is the default.

    The summary has the samples, batches, shapes, speed, the share of time spent waiting, and the
    workers.

    Args:
        epochs: How many to run.
        max_batches: Stops after this many, over all epochs.
        step_time: The seconds to sleep after each batch, in place of a training step.
        json: Prints the summary as JSON.
    """

    epochs: Positive = 1
    max_batches: Positive | None = None
    step_time: Seconds = 0.0
    json: bool = False

    def __call__(self, config: dict[str, Any], swept: list[str] | None) -> None:
        """`swept` are this job's overrides in a multirun."""
        pipeline = assemble(config)
        # The epoch's bar is drawn here, where `max_batches` is known.
        with Loader(without_epoch_bar(pipeline)) as loader:
            own = self._go_through(loader, pipeline.options.progress is not False)
        if ranks := gathered(own):
            summary = ({} if swept is None else {"overrides": swept}) | _summarise(ranks)
            summary["dropped_per_epoch"] = pipeline.feed.dropped(world_of(pipeline))
            summary |= {
                "classes": len(loader.classes or ()),
                "source": facts_of(pipeline.job.source),
            }
            if pipeline.kept is not None:
                summary["subset"] = {"kept": pipeline.kept, "of": pipeline.job.source.size}
            print(json.dumps(summary) if self.json else _for_people(summary), flush=True)

    def _go_through(self, loader: Loader, shown: bool) -> dict[str, Any]:
        epochs, batches, size, started = 0, 0, 0, time.perf_counter()
        fields: dict[str, Any] = {}
        while epochs < self.epochs and batches != self.max_batches:
            left = self.max_batches - batches if self.max_batches else None
            total = min(filter(None, (length_hint(loader), left)), default=None)
            with bar(f"Epoch {loader.epoch}", unit="batches", total=total, shown=shown) as counter:
                for batch in islice(loader, left):
                    batches, fields = batches + 1, fields or describe_batch(batch)
                    size += sum(map(_bytes_of, flat_fields(batch).values()))
                    counter.update()
                    if self.step_time:
                        time.sleep(self.step_time)
            epochs += 1
        seconds = time.perf_counter() - started
        return loader.stats() | {
            "samples": loader._stats.samples_with_pieces,
            "epochs": epochs,
            "bytes": size,
            "fields": fields,
            "seconds": seconds,
        }


def _summarise(ranks: list[dict[str, Any]]) -> dict[str, Any]:
    def total(name: str) -> Any:
        return sum(rank[name] for rank in ranks)

    seconds = max(rank["seconds"] for rank in ranks)
    samples = total("samples")
    return {
        "samples": math.ceil(round(samples, 6)),
        **{name: total(name) for name in ("batches", "skipped", "padding")},
        **{name: ranks[0][name] for name in ("epochs", "fields", "mode", "workers", "mode_reason")},
        "ranks": len(ranks),
        "seconds": seconds,
        "samples_per_second": samples / seconds,
        "mb_per_second": total("bytes") / seconds / 1e6,
        "waiting_share": total("waiting_seconds") / total("seconds"),
        **{name: total(name) for name in FIGURES if name in ranks[0]},
    }


def _bytes_of(value: Any) -> int:
    if not isinstance(value, list):
        return int(getattr(value, "nbytes", 0))
    texts = (each.encode(errors="replace") if isinstance(each, str) else each for each in value)
    return sum(len(text) for text in texts if isinstance(text, bytes))


def _for_people(summary: dict[str, Any]) -> str:
    scope = counted(summary["epochs"], "epoch") + (
        f" on {summary['ranks']} ranks" if summary["ranks"] > 1 else ""
    )
    speed = f"{summary['samples_per_second']:,.0f} samples/s, {summary['mb_per_second']:,.1f} MB/s"
    sections = {
        "job": [" ".join(summary.get("overrides", ()))],
        "source": [spelled_facts({**summary["source"], "classes": summary["classes"]})],
        "subset": [
            "keeps {kept:,} of {of:,} samples".format(**summary["subset"])
            if "subset" in summary
            else ""
        ],
        "samples": [f"{summary['samples']:,} in {scope}"],
        "dropped": [
            f"{summary['dropped_per_epoch']:,} an epoch" if summary["dropped_per_epoch"] else ""
        ],
        "skipped": [counted(summary["skipped"], "bad sample") if summary["skipped"] else ""],
        "padding": [counted(summary["padding"], "repeat") if summary["padding"] else ""],
        "batches": [f"{summary['batches']:,}"],
        "fields": spelled_fields(summary["fields"]),
        "speed": [f"{speed} over {summary['seconds']:.2f} s"],
        "store": spelled_fetching(summary),
        "waiting": [f"{summary['waiting_share']:.0%} of the time"],
        "mode": [execution(summary)],
    }
    text = labelled(sections)
    return text + "\n" if "overrides" in summary else text  # a blank line between jobs
