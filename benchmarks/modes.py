"""How close mode=auto comes to the best fixed choice, with the main thread idle or busy."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import arrays, pictures, tables
from benchmarks.harness import OURS, Bench, Result, race, steady_rate
from benchmarks.photos import LARGE, SMALL, photos

_FIXED = {
    "inline": ["loader.workers=0"],
    **{
        f"{count} {mode}": [f"loader.mode={mode}", f"loader.workers={count}"]
        for mode in ("thread", "process")
        for count in (1, 2, 8)
    },
}


def jobs(bench: Bench) -> dict[str, tuple[list[str], Callable[[Any], int]]]:
    small = pictures.arguments(photos(bench, SMALL))
    return {
        "npy, 512 B rows": (arrays.arguments(arrays.short_rows(bench), 256), arrays.size),
        "npy, 256 KiB rows": (arrays.arguments(arrays.long_rows(bench), 32), arrays.size),
        "TSV, shuffled": (tables.arguments(tables.passages(bench)), tables.size),
        "TSV, in order": (tables.arguments(tables.passages(bench), shuffle=False), tables.size),
        "JPEG 500 x 375": (small, pictures.size),
        "JPEG 2000 x 1500": (pictures.arguments(photos(bench, LARGE)), pictures.size),
        "JPEG, cached": ([*small, pictures.CACHED], pictures.size),
    }


def files_of(arguments: list[str]) -> Path:
    return Path(arguments[1].partition("=")[2])


def _python_step(seconds: float = 0.01) -> None:
    """Holds the GIL, as a training step of many small operations does."""
    until = time.perf_counter() + seconds
    while time.perf_counter() < until:
        pass


def run(bench: Bench, busy: bool) -> list[Result]:
    results = []
    for job, (arguments, size) in jobs(bench).items():
        if pictures.CACHED in arguments:
            sum(map(size, bench.loader(*arguments)))
        seconds = bench.seconds * (3 if "2000" in job else 1)
        files = files_of(arguments)
        ways = {"auto": ["loader.workers=auto"], **_FIXED}
        trials = {
            way: steady_rate(
                partial(bench.loader, *arguments, *more),
                size,
                seconds,
                files,
                _python_step if busy else None,
            )
            for way, more in ways.items()
        }
        contenders = {OURS: {"auto": trials.pop("auto")}, "best fixed choice": trials}
        results.append(race(f"{job}, {'busy' if busy else 'idle'} loop", contenders, bench))
    return results
