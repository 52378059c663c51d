"""The `inspect` action."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from pipelines.assembly.mix_shares import percent
from pipelines.assembly.pipeline import assemble
from pipelines.cli.terminal import (
    LABEL_WIDTH,
    WIDTH,
    aligned,
    clipped,
    labelled,
    nearby,
    spelled_facts,
    spelled_fetching,
    spelled_fields,
    spelled_shape,
)
from pipelines.components.options import Count
from pipelines.components.registry import ACTIONS
from pipelines.core.errors import counted
from pipelines.diagnostics.inspection import inspect

_ROOM = WIDTH - LABEL_WIDTH
_MOST_CLASSES = 20
_SHARE_HEADINGS = ("samples", "tokens", "of draws", "of tokens", "passes")


@ACTIONS.add("inspect")
@dataclass(frozen=True)
class InspectAction:
    """Describes the data: its files, fields, classes, lengths and first samples.

    It also shows what was detected or guessed, the steps of each rank, and for a mix each source's
    shares and passes. It suggests `source.types` for columns that look numeric.

    Beyond indexing and one batch, it reads at most 2,000 random samples, for about 2 seconds, and
    says which figures come from those. The size of more than 256 images is an estimate.

    Args:
        samples: How many samples to show.
        json: Prints all of it as JSON.
    """

    samples: Count = 3
    json: bool = False

    def __call__(self, config: dict[str, Any]) -> None:
        report, error = inspect(assemble(config), self.samples)
        print(json.dumps(report) if self.json else _for_people(report), flush=True)
        if error:
            raise error


def _for_people(report: dict[str, Any]) -> str:
    fields, classes, bad = report["fields"], report["classes"], report["unreadable"]
    looked_at = report["looked_at"] + len(bad)
    basis = "" if looked_at == report["samples"] else f"in {counted(looked_at, 'sample')}"
    counts = {name: each["counts"] for name, each in fields.items() if "counts" in each}
    if classes:
        counts.pop(classes["field"], None)
    return labelled(
        {
            "source": [spelled_facts(report["source"])],
            "store": spelled_fetching(report.get("store", {})),
            "doubts": [line for doubt in report["doubts"] for line in doubt.split("\n")],
            "samples": [_samples(report)],
            "steps": _steps(report["steps"]),
            "mix": _shares(report["mix"]),
            "fields": aligned({name: _kind(each) for name, each in fields.items()}),
            "batch": spelled_fields(report["batch"]),
            "classes": _classes(classes, report["samples"]) if classes else [],
            "values": [
                *aligned({n: _counts(each) for n, each in counts.items()}),
                basis if counts else "",
            ],
            "lengths": _percentiles(fields, basis),
            "bad": [f"{len(bad):,} {basis or 'in all'}; action=check lists them", bad[0]]
            if bad
            else [],
            "types": _types(report["types"]),
            "first": _first(report["first"]),
        }
    )


def _samples(report: dict[str, Any]) -> str:
    total, per_epoch = report["samples"], report["samples_per_epoch"]
    if total is None:
        return "unknown, since this is a stream"
    return f"{total:,}" if per_epoch == total else f"{total:,}, and {per_epoch:,} in an epoch"


def _steps(steps: list[int] | None) -> list[str]:
    if not steps or len(steps) == 1:
        return [f"{each:,} an epoch" for each in steps or ()]
    if len(set(steps)) == 1:
        return [f"{steps[0]:,} an epoch on each of {len(steps)} ranks"]
    return [", ".join(f"rank {rank}: {count:,}" for rank, count in enumerate(steps))]


def _shares(stages: list[dict[str, Any]]) -> list[str]:
    if not stages:
        return []
    rows = []
    for stage in stages:
        title = f"from draw {stage['at']:,}" if len(stages) > 1 else ""
        rows += [[title, *_SHARE_HEADINGS], *map(_share_cells, stage["sources"])]
    names, *others = zip(*rows, strict=True)
    columns = [[name.ljust(max(map(len, names))) for name in names]]
    columns += [[cell.rjust(max(map(len, own))) for cell in own] for own in others if own[1]]
    lines = ["  ".join(cells) for cells in zip(*columns, strict=True)]
    return [*lines, "The passes over each source are those of one epoch."]


def _share_cells(source: dict[str, Any]) -> list[str]:
    tokens, share = source["tokens"], source["token_share"]
    return [
        clipped(source["name"], 20),
        f"{source['samples']:,}",
        "" if tokens is None else f"{tokens:,}",
        percent(source["share"]),
        "" if share is None else percent(share),
        f"{source['passes']:,.2f}",
    ]


def _kind(field: dict[str, Any]) -> str:
    shape = field.get("shape")
    return f"{spelled_shape(shape)} {field['type']}" if shape else str(field["type"])


def _classes(classes: dict[str, Any], samples: int | None) -> list[str]:
    basis = "" if classes["of"] == samples else f" in {counted(classes['of'], 'sample')}"
    return [f"{len(classes['counts']):,}{basis}", _counts(classes["counts"])]


def _counts(counts: dict[str, int]) -> str:
    """Of many, the commonest and the rarest."""
    parts = [
        f"{clipped(name, 24) or '(empty)'}: {n:,}" for name, n in Counter(counts).most_common()
    ]
    half = _MOST_CLASSES // 2
    return ", ".join(
        parts if len(parts) <= _MOST_CLASSES else [*parts[:half], "...", *parts[-half:]]
    )


def _percentiles(fields: dict[str, Any], basis: str) -> list[str]:
    rows = {
        f"{name}, {what}": numbers
        for name, each in fields.items()
        for what, numbers in each.get("percentiles", {}).items()
    }
    if not rows:
        return []
    lines = [(basis or "in all samples", ["least", "median", "90%", "99%", "most"])]
    lines += [(name, [f"{n:,}" for n in numbers]) for name, numbers in rows.items()]
    return [f"{clipped(name, 26):<26}" + "".join(f"{c:>8}" for c in cells) for name, cells in lines]


def _types(types: dict[str, dict[str, Any]]) -> list[str]:
    lines = []
    for name, each in types.items():
        values = {"types": each["type"]} | ({"fill": 0} if each["has_empty_cells"] else {})
        if name.isascii() and name.isidentifier():
            lines += [f"source.{option}.{name}={value}" for option, value in values.items()]
        else:  # which the command line cannot spell
            lines += [f'in YAML, under source.{o}: "{name}": {v}' for o, v in values.items()]
    return ["Some columns look numeric. To read them so, pass", *lines] if types else []


def _first(samples: list[dict[str, Any]]) -> list[str]:
    lines = []
    for sample in samples:
        lines.append(clipped(nearby(sample["place"]), _ROOM, keep_end=True))
        lines += [clipped(f"  {line}", _ROOM) for line in aligned(sample["values"])]
    return lines
