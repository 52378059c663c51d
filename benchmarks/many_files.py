"""The time to the first batch from 100,000 npy files, with at most 1,024 open."""

import resource
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.harness import OURS, Bench, Result, race, require_same, warm

_ROWS = 8


def run(bench: Bench) -> list[Result]:
    files = bench.count(100_000, 50)
    folder = bench.folder("many-files", lambda path: data.write_small_arrays(path, files, _ROWS))
    arguments = [
        "source=npy",
        f"source.path={folder}",
        "loader.shuffle=true",
        "loader.batch_size=256",
    ]

    def ours(cached: bool) -> float:
        if not cached:
            shutil.rmtree(bench.scratch / "cache/index", ignore_errors=True)
        warm(folder)
        started = time.perf_counter()
        with bench.loader(*arguments) as loader:
            next(iter(loader))
            return 1 / (time.perf_counter() - started)

    with _few_open_files():
        with bench.loader(*arguments) as loader:
            started = time.perf_counter()
            seen = np.concatenate([batch["data"][:, -1].numpy().copy() for batch in loader])
            rate = len(seen) / (time.perf_counter() - started)
        del loader
        require_same(
            "many files", {OURS: sorted(seen.tolist()), "the files": [*range(files * _ROWS)]}
        )
        results = [
            race(
                f"{files:,} npy files, first batch, index {'cached' if cached else 'not cached'}",
                {OURS: {"": partial(ours, cached)}, "np.load": {"": partial(_by_np_load, folder)}},
                bench,
                unit="s",
            )
            for cached in (False, True)
        ]
    results[-1].remark = f"a whole shuffled epoch: {rate:,.0f} samples/s"
    return results


def _by_np_load(folder: Path) -> float:
    """Each file is closed again, or this would stop at the limit."""
    warm(folder)
    started = time.perf_counter()
    paths = sorted(map(str, folder.glob("*.npy")))
    ends = np.cumsum([len(np.load(path, mmap_mode="r")) for path in paths])
    indices = np.random.default_rng(0).integers(ends[-1], size=256)
    places = zip(ends.searchsorted(indices, side="right"), indices, strict=True)
    np.stack([np.load(paths[file], mmap_mode="r")[n - ends[file]].copy() for file, n in places])
    return 1 / (time.perf_counter() - started)


@contextmanager
def _few_open_files() -> Iterator[None]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
