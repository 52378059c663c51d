"""A cold epoch in blocks over more npy rows than memory holds, beside reading them in order."""

import os
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.harness import OURS, Bench, Result, race, require_same

_ROW_BYTES, _FILE_BYTES = 4096, 256 << 20


def _write(files: int, rows: int, folder: Path) -> None:
    """Each row starts with its sample number."""
    tokens = np.random.default_rng(0).integers(0, 32_000, (rows, _ROW_BYTES // 4), np.int32)
    for number in range(files):
        tokens[:, 0] = np.arange(rows) + number * rows
        np.save(folder / f"{number}.npy", tokens)


def _in_order(folder: Path, samples: int) -> float:
    data.evict(folder)
    chunk, started = bytearray(4 << 20), time.perf_counter()
    for path in sorted(folder.glob("*.npy")):
        with open(path, "rb", 0) as file:
            while file.readinto(chunk):
                pass
    return samples / (time.perf_counter() - started)


def run(bench: Bench) -> list[Result]:
    total = bench.count(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 5 // 4)
    files, rows = max(2, total // _FILE_BYTES), min(total // 2, _FILE_BYTES) // _ROW_BYTES
    folder = bench.folder("beyond-memory", partial(_write, files, rows))
    job = f"npy, {files * rows * _ROW_BYTES / 1e9:.2g} GB, cold, shuffle_block=auto"
    options = "loader.shuffle=true", "loader.shuffle_block=auto", "loader.batch_size=256"

    def ours() -> float:
        data.evict(folder)
        seen, started = np.zeros(files * rows, np.int64), time.perf_counter()
        with bench.loader("source=npy", f"source.path={folder}", *options) as loader:
            for batch in loader:
                np.add.at(seen, batch["data"].numpy()[:, 0], 1)
        seconds = time.perf_counter() - started
        require_same(job, {OURS: set(seen.tolist()), "the files": {1}})
        return len(seen) / seconds

    trials = {
        OURS: {"": ours},
        "the files in order": {"": partial(_in_order, folder, files * rows)},
    }
    return [race(job, trials, bench)]
