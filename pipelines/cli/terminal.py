"""Lays results out for a terminal of 80 columns."""

import os
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from pipelines.core.errors import counted, printable, spelled_size

WIDTH, LABEL_WIDTH = 80, 11
_FILLER, _TIE = "\1", "\2"  # `printable` leaves no such code in a line


def labelled(sections: Mapping[str, Iterable[str]]) -> str:
    """Each label beside its lines. Those with nothing to say are left out."""
    wrapper, blocks = textwrap.TextWrapper(WIDTH - LABEL_WIDTH, break_on_hyphens=False), []
    for label, lines in sections.items():
        parts = (part for line in lines for part in wrapper.wrap(_measurable(line)))
        if wrapped := [part.replace(_FILLER, "").replace(_TIE, " ") for part in parts]:
            blocks.append(f"{label:<{LABEL_WIDTH}}" + f"\n{'':<{LABEL_WIDTH}}".join(wrapped))
    return "\n".join(blocks)


def _measurable(line: str) -> str:
    """With a character for each column, and each name tied to its value."""
    tied = re.sub(r": (?=\S{1,16}(,|$))", f":{_TIE}", printable(line))
    return "".join(letter + _FILLER if _is_wide(letter) else letter for letter in tied)


def _is_wide(letter: str) -> bool:
    return unicodedata.east_asian_width(letter) in ("W", "F")


def clipped(text: str, room: int, keep_end: bool = False) -> str:
    """On one line. Korean letters take two columns."""
    text = printable(re.sub(r"\s", " ", text[-4 * room :] if keep_end else text[: 4 * room]))
    widths = [2 if _is_wide(letter) else 1 for letter in text]
    if sum(widths) <= room:
        return text
    widths = widths[::-1] if keep_end else widths
    count = max(n for n in range(len(widths)) if sum(widths[:n]) <= room - 3)
    return "..." + text[len(text) - count :] if keep_end else text[:count] + "..."


def aligned(rows: Mapping[str, str]) -> list[str]:
    widest = min(24, max(map(len, rows), default=0))
    return [f"{name:<{widest}}  {value}" for name, value in rows.items()]


def spelled_fields(fields: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return aligned(
        {name: f"{spelled_shape(each['shape'])} {each['dtype']}" for name, each in fields.items()}
    )


def spelled_shape(shape: list[int | None]) -> str:
    return f"[{', '.join('varies' if size is None else str(size) for size in shape)}]"


def spelled_facts(facts: Mapping[str, Any]) -> str:
    def spelled(name: str, value: Any) -> str:
        if name == "bytes":
            return f"size: {spelled_size(value)}"
        if name == "estimated_bytes":
            return f"size: about {spelled_size(value)}"
        text = f"{value:,}" if isinstance(value, int) else str(value)
        return f"{name.replace('_', ' ')}: {text}"

    return ", ".join(spelled(name, value) for name, value in facts.items() if value)


def execution(stats: Mapping[str, Any]) -> str:
    workers = f", {counted(stats['workers'], 'worker')}" if stats["workers"] else ""
    return f"{stats['mode']}{workers} ({stats['mode_reason']})"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.3g} s" if seconds < 1000 else f"{seconds:,.0f} s"
    return f"{seconds * 1000:.3g} ms" if seconds >= 0.001 else f"{seconds * 1000:.2f} ms"


def nearby(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))


class Origins:
    """The places of some samples, without the folder that they share."""

    def __init__(self, places: list[list[str]]) -> None:
        shared = os.path.commonprefix([place for row in places for place in row])  # noqa: RUF071
        folder = shared[: shared.rfind(os.sep) + 1] if os.path.isabs(shared) else ""
        self.heading = f"From {nearby(folder) or os.curdir}" if folder else ""
        self.short = [[place.removeprefix(folder) for place in row] for row in places]


def spelled_fetching(figures: Mapping[str, Any]) -> list[str]:
    """Nothing if no file is remote."""
    if "requests" not in figures:
        return []
    again = f" ({figures['retries']:,} sent again)" if figures["retries"] else ""
    return [
        f"{counted(figures['requests'], 'request')}{again}, "
        f"{figures['bytes_fetched'] / 1e6:,.1f} MB fetched, "
        f"{counted(figures['cache_hits'], 'cache hit')}"
    ]
