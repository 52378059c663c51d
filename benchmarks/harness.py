"""Runs the contenders of a job in turn, and compares their medians."""

import gc
import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pipelines

OURS = "Pipelines"
LIMIT = "limit"
WORKERS = min(len(os.sched_getaffinity(0)), 8)
"""For a peer whose work is bound by the processor. Ours gets at most as many."""

Batches = Iterable[Any]
Opener = Callable[[], AbstractContextManager[Batches]]
Trial = Callable[[], float]
"""Measures once, and returns a rate: more is better."""


@dataclass(frozen=True)
class Bench:
    scratch: Path
    scale: float
    rounds: int
    seconds: float
    hand_over: Callable[[str, Trial], None] | None = None
    """If set, it gets our trial of each job, and the peers are not timed."""
    photos: Path | None = None
    """The user's JPEGs, in place of those that are like ImageNet's."""

    def count(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.scale))

    def folder(self, name: str, write: Callable[[Path], None]) -> Path:
        """Generated data, kept in the scratch folder for later runs."""
        folder = self.scratch / f"{name}-x{self.scale:g}"
        if not (folder / ".complete").exists():
            log(f"writing {folder.name}")
            folder.mkdir(parents=True, exist_ok=True)
            write(folder)
            (folder / ".complete").touch()
        return folder

    def loader(self, *arguments: str) -> Any:
        """Ours, with the defaults and loader.workers=8 unless `arguments` say otherwise."""
        quiet = [f"cache_dir={self.scratch / 'cache'}", "loader.progress=false"]
        return pipelines.load(*quiet, "loader.workers=8", *arguments)


@dataclass
class Result:
    job: str
    unit: str
    rates: dict[str, list[float]]
    settings: dict[str, str] = field(default_factory=dict)
    remark: str = ""

    def ratios(self, peer: str) -> list[float]:
        """Ours over the peer's within each round, which cancels the machine's slow drifts."""
        return [
            ours / theirs for ours, theirs in zip(self.rates[OURS], self.rates[peer], strict=True)
        ]


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def race(
    job: str, contenders: dict[str, dict[str, Trial]], bench: Bench, unit: str = "samples/s"
) -> Result:
    """`contenders` has each one's settings to try. The best of a first trial runs the rounds."""
    if bench.hand_over:
        (trial,) = contenders[OURS].values()
        bench.hand_over(job, partial(_alone, trial))
        return Result(job, unit, {})
    settings = {}
    for name, trials in contenders.items():
        first = {setting: _alone(trial) for setting, trial in trials.items()}
        settings[name] = max(first, key=first.__getitem__)
        log(f"{job}: {name}: " + ", ".join(f"{s or 'warm-up'}: {r:,.4g}" for s, r in first.items()))
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(bench.rounds):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            rates[name].append(_alone(contenders[name][settings[name]]))
    return Result(job, unit, rates, settings)


def _alone(trial: Trial) -> float:
    gc.collect()
    return trial()


def steady_rate(
    opener: Opener,
    size: Callable[[Any], int],
    seconds: float,
    files: Path | list[Path],
    step: Callable[[], None] | None = None,
) -> Trial:
    """Samples a second after a warm-up of the same length, over as many epochs as it takes."""

    def trial() -> float:
        warm(files)
        with opener() as loader:
            batches = _endless(loader)
            _consume(batches, size, seconds, step)
            return _consume(batches, size, seconds, step)

    return trial


def time_to_first_batch(start: Callable[[], Any], files: Path, cache: Path) -> Trial:
    """With the files warm, and nothing of them in the contender's `cache`."""

    def trial() -> float:
        shutil.rmtree(cache, ignore_errors=True)
        warm(files)
        started = time.perf_counter()
        start()
        return 1 / (time.perf_counter() - started)

    return trial


def warm(place: Path | list[Path]) -> None:
    """Some systems drop files from the page cache after seconds without use."""
    chunk = bytearray(1 << 20)
    places = place if isinstance(place, list) else [place]
    for path in filter(Path.is_file, (path for top in places for path in (top, *top.rglob("*")))):
        with open(path, "rb", 0) as file:
            while file.readinto(chunk):
                pass


def steady_race(
    job: str,
    openers: dict[str, dict[str, Opener]],
    size: Callable[[Any], int],
    files: Path | list[Path],
    bench: Bench,
) -> Result:
    trials = {
        name: {
            setting: steady_rate(each, size, bench.seconds, files)
            for setting, each in settings.items()
        }
        for name, settings in openers.items()
    }
    return race(job, trials, bench)


def _endless(loader: Batches) -> Iterator[Any]:
    while True:
        yield from loader


def _consume(
    batches: Iterator[Any],
    size: Callable[[Any], int],
    seconds: float,
    step: Callable[[], None] | None,
) -> float:
    samples, started = 0, time.perf_counter()
    while not samples or time.perf_counter() - started < seconds:
        samples += size(next(batches))
        if step:
            step()
    return samples / (time.perf_counter() - started)


def require_same(job: str, deliveries: dict[str, Any]) -> None:
    """`deliveries` has what each contender gave in an epoch, in a form that ignores order."""
    for name, delivered in deliveries.items():
        if delivered != deliveries[OURS] or not delivered:
            sys.exit(f"{job}: {name} and {OURS} do not deliver the same samples.")


@contextmanager
def repeating(make: Callable[[], Iterator[Any]]) -> Iterator[Batches]:
    """An iterable whose every pass is `make()`."""

    class Passes:
        def __iter__(self) -> Iterator[Any]:
            return make()

    yield Passes()


def spread(values: list[float]) -> tuple[float, float, float]:
    return statistics.median(values), min(values), max(values)
