"""The first batch and a whole epoch from 100,000 npy files, with at most 1,024 open."""

import resource
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import data
from benchmarks.harness import OURS, WORKERS, Bench, Result, race, require_same, steady_rate, warm
from benchmarks.peers import torch_loader

_ROWS, _BATCH_SIZE = 8, 256


def _files(bench: Bench) -> tuple[int, Path, list[str]]:
    """How many, their folder, and our arguments."""
    files = bench.count(100_000, 50)
    folder = bench.folder("many-files", lambda path: data.write_small_arrays(path, files, _ROWS))
    options = "loader.shuffle=true", f"loader.batch_size={_BATCH_SIZE}"
    return files, folder, ["source=npy", f"source.path={folder}", *options]


def run_first_batch(bench: Bench) -> list[Result]:
    files, folder, arguments = _files(bench)

    def ours(cached: bool) -> float:
        if not cached:
            shutil.rmtree(bench.scratch / "cache/index", ignore_errors=True)
        warm(folder)
        started = time.perf_counter()
        with bench.loader(*arguments) as loader:
            next(iter(loader))
            return 1 / (time.perf_counter() - started)

    with _few_open_files():
        return [
            race(
                f"{files:,} npy files, first batch, index {'cached' if cached else 'not cached'}",
                {OURS: {"": partial(ours, cached)}, "np.load": {"": partial(_by_np_load, folder)}},
                bench,
                unit="s",
            )
            for cached in (False, True)
        ]


class _OpensEach:
    def __init__(self, folder: Path, files: int) -> None:
        self._folder, self._files = folder, files

    def __len__(self) -> int:
        return self._files * _ROWS

    def __getitem__(self, index: int) -> Any:
        return np.load(f"{self._folder}/{index // _ROWS}.npy")[index % _ROWS]


def run_epoch(bench: Bench) -> list[Result]:
    """Ours is timed over a whole first epoch, since it opens files as it comes to them."""
    files, folder, arguments = _files(bench)
    job = f"{files:,} npy files, a shuffled epoch"

    def ours() -> float:
        with bench.loader(*arguments) as loader:
            warm(folder)
            started = time.perf_counter()
            seen = np.concatenate([batch["data"].numpy()[:, -1].copy() for batch in loader])
            rate = len(seen) / (time.perf_counter() - started)
        require_same(job, {OURS: sorted(seen.tolist()), "the files": [*range(files * _ROWS)]})
        return rate

    peer = partial(torch_loader, _OpensEach(folder, files), _BATCH_SIZE, WORKERS)
    theirs = {f"{WORKERS} workers": steady_rate(peer, len, bench.seconds, folder)}
    with _few_open_files():
        return [race(job, {OURS: {"": ours}, "np.load in a DataLoader": theirs}, bench)]


def _by_np_load(folder: Path) -> float:
    """Each file is closed again, or this would stop at the limit."""
    warm(folder)
    started = time.perf_counter()
    paths = sorted(map(str, folder.glob("*.npy")))
    ends = np.cumsum([len(np.load(path, mmap_mode="r")) for path in paths])
    indices = np.random.default_rng(0).integers(ends[-1], size=_BATCH_SIZE)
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
