"""The summary of a run, for people."""

import textwrap
from typing import Any

from pipelines.errors import counted, printable

_LABEL_WIDTH = 11


def format_summary(summary: dict[str, Any]) -> str:
    s = summary
    scope = counted(s["epochs"], "epoch") + (f" on {s['ranks']} ranks" if s["ranks"] > 1 else "")
    widest = max(map(len, s["fields"]), default=0)
    fields = [f"{name:<{widest}}  {f['shape']} {f['dtype']}" for name, f in s["fields"].items()]
    facts = {**s["source"], "classes": s["classes"]}
    workers = f", {counted(s['workers'], 'worker')}" if s["workers"] else ""
    lines = {
        "job": [" ".join(s.get("overrides", ()))],
        "source": [", ".join(_fact(name, value) for name, value in facts.items() if value)],
        "samples": [f"{s['samples']:,} in {scope}"],
        "dropped": [f"{s['dropped_per_epoch']:,} an epoch" if s["dropped_per_epoch"] else ""],
        "skipped": [counted(s["skipped"], "bad sample") if s["skipped"] else ""],
        "padding": [counted(s["padding"], "repeat") if s["padding"] else ""],
        "batches": [f"{s['batches']:,}"],
        "fields": fields,
        "speed": [
            f"{s['samples_per_second']:,.0f} samples/s, {s['mb_per_second']:,.1f} MB/s "
            f"over {s['seconds']:.2f} s"
        ],
        "waiting": [f"{s['waiting_share']:.0%} of the time"],
        "mode": [f"{s['mode']}{workers} ({s['mode_reason']})"],
    }
    text = "\n".join(_labelled(label, each) for label, each in lines.items() if any(each))
    return text + "\n" * ("overrides" in s)


def _fact(name: str, value: object) -> str:
    return f"{name.replace('_', ' ')}: {value:{',' if isinstance(value, int) else ''}}"


def _labelled(label: str, lines: list[str]) -> str:
    wrapped = [part for line in lines for part in textwrap.wrap(printable(line), 80 - _LABEL_WIDTH)]
    return f"{label:<{_LABEL_WIDTH}}" + f"\n{'':<{_LABEL_WIDTH}}".join(wrapped)
