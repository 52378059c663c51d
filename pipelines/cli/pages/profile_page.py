"""A profile as a page, and as a trace for Perfetto."""

import json
import math
import re
from bisect import bisect_left
from collections import defaultdict
from itertools import cycle

from pipelines.cli.pages.page import page, text
from pipelines.cli.terminal import duration, execution
from pipelines.diagnostics.profiling import TRAIN, WAIT, Profile
from pipelines.workers.timing import Span

_COLOURS = (
    "#8a94a3",
    "#2f6fba",
    "#e8992c",
    "#35a074",
    "#9467bd",
    "#22a7b8",
    "#b5853f",
    "#d973b0",
    "#8aa63a",
)
_OWN_COLOURS = {WAIT: "#e0564b", TRAIN: "#4b5868"}
_STEPS_SHOWN = 24
_WIDTH, _LEFT, _LANE, _AXIS = 1120, 104, 26, 24


def profile_page(profile: Profile, verdict: str, trace_name: str) -> bytes:
    stats = profile.stats
    colours = dict(zip((stage.name for stage in profile.stages), cycle(_COLOURS))) | _OWN_COLOURS
    figures = {
        "samples a second": f"{stats['samples_per_second']:,.0f}",
        "of the time waiting": f"{stats['waiting_share']:.0%}",
        "of work in a batch": duration(profile.batch_seconds),
        "training step": duration(profile.step_time) if profile.step_time else "none",
        "to the first batch": duration(profile.first_batch_seconds),
    }
    marked = re.sub(r"\b(?:loader|transforms)\.[\w.]+=\w+", r"<code>\g<0></code>", text(verdict))
    keys = "&emsp;".join(_key(name, colour) for name, colour in colours.items())
    return page(
        "Profile",
        f'<div class="soft">{stats["batches"]:,} batches, {text(execution(stats))}</div>',
        f'<div class="card verdict">{marked}</div><div class="figures">',
        *(
            f'<div class="card"><b>{v}</b><span class="soft">{n}</span></div>'
            for n, v in figures.items()
        ),
        f'</div><h2>The work in one batch</h2><div class="card">{_table(profile, colours)}</div>',
        f'<h2>Timeline</h2><div class="card">{_timeline(profile, colours)}',
        f'<div class="soft">{keys}</div></div>',
        f'<p class="soft">These are the last steps. Perfetto opens all: {text(trace_name)}</p>',
    )


def _key(name: str, colour: str) -> str:
    return f'<span class="key" style="background:{colour}"></span>{text(name)}'


def _table(profile: Profile, colours: dict[str, str]) -> str:
    rows = ["<tr><th>Stage<th>Time<th>Share<th>On the processor<th>"]
    for name, seconds, cpu_seconds, _ in profile.stages:
        width = 100 * seconds / profile.slowest.seconds
        rows.append(
            f"<tr><td>{_key(name, colours[name])}<td>{duration(seconds)}"
            f"<td>{seconds / profile.batch_seconds:.0%}"
            f"<td>{min(1, cpu_seconds / (seconds or 1)):.0%}"
            f'<td class="bar"><div style="width:{width:.1f}%;background:{colours[name]}"></div>'
        )
    return f"<table>{''.join(rows)}</table>"


def _timeline(profile: Profile, colours: dict[str, str]) -> str:
    lanes = profile.lanes()
    own = [span for span in lanes["training loop"] if span.stage in _OWN_COLOURS and span.depth < 0]
    # What the loop's own thread loads gets a lane too, or it would hide the waiting.
    inline = [span for span in lanes.pop("training loop") if span.depth >= 0]
    if profile.stats["mode"] == "inline":
        lanes = {"inline": inline, **lanes}
    shown = 2 * max(_STEPS_SHOWN, 3 * profile.stats["workers"])
    start, stop = own[max(0, len(own) - shown)].start, own[-1].stop
    visible = {
        name: inside if name == "training loop" else _side_by_side(inside)
        for name, spans in {"training loop": own, **lanes}.items()
        if (inside := [span for span in spans if span.stop > start and span.start < stop])
    }
    scale, bottom = (_WIDTH - _LEFT) / (stop - start), len(visible) * _LANE

    def box(span: Span, top: int) -> str:
        left, right = max(span.start, start), min(span.stop, stop)
        if right < left:
            return ""
        gap = 0.6 if span.depth < 0 else 0.0  # between the training loop's own spans
        return (
            f'<rect x="{_LEFT + (left - start) * scale:.1f}" y="{top + 3}" height="{_LANE - 6}" '
            f'width="{max(0.3, (right - left) * scale - gap):.1f}" '
            f'fill="{colours.get(span.stage, _COLOURS[0])}">'
            f"<title>{text(span.stage)}: {duration(span.stop - span.start)}</title></rect>"
        )

    tick, parts = _round_up((stop - start) / 8), []
    for number in range(int((stop - start) * 0.97 / tick) + 1):
        x = _LEFT + number * tick * scale
        parts.append(f'<line x1="{x:.1f}" x2="{x:.1f}" y1="0" y2="{bottom + 4}"/>')
        label = duration(number * tick) if number else "0"
        parts.append(f'<text x="{x:.1f}" y="{bottom + 18}" text-anchor="middle">{label}</text>')
    for number, (name, spans) in enumerate(visible.items()):
        parts.append(f'<text x="0" y="{number * _LANE + 17}">{name}</text>')
        parts += [box(span, number * _LANE) for span in spans]
    return f'<svg viewBox="0 0 {_WIDTH} {bottom + _AXIS}" role="img">{"".join(parts)}</svg>'


def _side_by_side(spans: list[Span]) -> list[Span]:
    """What alternates within a stage, picture by picture, would blur into one colour."""
    blocks: list[Span] = []
    for outer in (span for span in spans if span.depth == 0):
        seconds: dict[str, float] = defaultdict(float)
        first = bisect_left(spans, outer.start, key=lambda span: span.start)
        last = bisect_left(spans, outer.stop, key=lambda span: span.start)
        for span in sorted(spans[first:last], key=lambda span: -span.depth):
            seconds[span.stage] += span.seconds
        start = outer.start
        for stage, length in seconds.items():
            blocks.append(outer._replace(stage=stage, start=start, stop=(start := start + length)))
    return blocks


def _round_up(seconds: float) -> float:
    power = 10.0 ** math.floor(math.log10(seconds))
    return next(digit * power for digit in (1, 2, 5, 10, 20) if digit * power >= seconds)


def chrome_trace(profile: Profile) -> bytes:
    origin, events = min(span.start for span in profile.spans), []
    for lane, (name, spans) in enumerate(profile.lanes().items()):
        place = {"pid": 1, "tid": lane + 1}
        events.append({"name": "thread_name", "ph": "M", **place, "args": {"name": name}})
        for span in spans:
            start, stop = (round((each - origin) * 1e6) for each in (span.start, span.stop))
            events.append(
                {"name": span.stage, "ph": "X", **place, "ts": start, "dur": stop - start}
            )
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode()
