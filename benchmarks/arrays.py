"""The npy jobs: short rows, long rows and a cold page cache."""

import bisect
import gc
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow
import torch

from benchmarks import data
from benchmarks.harness import (
    LIMIT,
    OURS,
    Bench,
    Opener,
    Result,
    Trial,
    race,
    repeating,
    require_same,
    steady_race,
)
from benchmarks.peers import grain_loader, hugging_face_batches, torch_loader

SIDES = ("source", "target")
_TUNED = "DataLoader, hand-tuned"


class PerSample:
    """The Dataset that most people write."""

    def __init__(self, folder: Path) -> None:
        count = len(list((folder / "train/source").iterdir()))
        self.arrays = {
            side: [
                np.asarray(np.load(folder / f"train/{side}/{n}.pt.npy", "r")) for n in range(count)
            ]
            for side in SIDES
        }
        self.starts = np.cumsum([0, *map(len, self.arrays["source"])]).tolist()

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, index: int) -> dict[str, Any]:
        file = bisect.bisect_right(self.starts, index) - 1
        row = index - self.starts[file]
        return {side: self.arrays[side][file][row] for side in SIDES}


class HandTuned(PerSample):
    """Reads a whole batch at once. Stacking views beats a gather per file at these sizes."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.edges = np.array(self.starts)

    def __getitems__(self, indices: list[int]) -> dict[str, Any]:
        numbers = np.array(indices)
        files = self.edges.searchsorted(numbers, side="right") - 1
        places = list(zip(files.tolist(), (numbers - self.edges[files]).tolist(), strict=True))
        return {
            side: torch.from_numpy(np.array([arrays[file][row] for file, row in places]))
            for side, arrays in self.arrays.items()
        }


def short_rows(bench: Bench) -> Path:
    files, rows = bench.count(200, 2), 5000 if bench.scale >= 1 else 500
    return bench.folder("short-rows", lambda folder: data.write_pairs(folder, files, rows, 128))


def long_rows(bench: Bench) -> Path:
    files = bench.count(32, 2)
    return bench.folder("long-rows", lambda folder: data.write_pairs(folder, files, 64, 65_536))


def arguments(folder: Path, batch_size: int) -> list[str]:
    return ["dataset=en_hi", f"source.root={folder}", f"loader.batch_size={batch_size}"]


def size(batch: Any) -> int:
    return len(batch["source"])


def _openers(
    bench: Bench, folder: Path, batch_size: int, long: bool
) -> dict[str, dict[str, Opener]]:
    plain, tuned = PerSample(folder), HandTuned(folder)
    in_memory = {side: np.concatenate(arrays) for side, arrays in plain.arrays.items()}
    openers: dict[str, dict[str, Opener]] = {
        OURS: {"": partial(bench.loader, *arguments(folder, batch_size))},
        "DataLoader": {
            f"{n} workers": partial(torch_loader, plain, batch_size, n) for n in (0, 2, 8)
        },
        _TUNED: {
            f"{n} workers": partial(torch_loader, tuned, batch_size, n, True) for n in (0, 2, 8)
        },
        "Grain": {f"{n} threads": partial(grain_loader, plain, batch_size, n) for n in (0, 2, 8)},
        LIMIT: {f"{n} threads": partial(_takes, in_memory, batch_size, n) for n in (1, 2)},
    }
    if not long:
        converted = _converted(in_memory, folder.with_name(f"{folder.name}-arrow"))
        openers["Hugging Face"] = {"": partial(hugging_face_batches, converted, batch_size)}
    return openers


def _takes(in_memory: dict[str, Any], batch_size: int, threads: int) -> Any:
    order = np.random.default_rng(0).permutation(len(in_memory["source"]))
    batches = np.split(order, range(batch_size, len(order), batch_size))

    # Into a ring of arrays, so that the limit does not pay for new pages.
    ring = cycle([np.ones_like(in_memory["source"][:batch_size]) for _ in range(4 * threads + 4)])

    def take(indices: Any) -> dict[str, Any]:
        return {
            side: array.take(indices, 0, next(ring)[: len(indices)], "clip")
            for side, array in in_memory.items()
        }

    def on_threads() -> Iterator[Any]:
        with ThreadPoolExecutor(threads) as pool:
            pending = [pool.submit(take, indices) for indices in batches[: 2 * threads]]
            for indices in batches[2 * threads :]:
                yield pending.pop(0).result()
                pending.append(pool.submit(take, indices))
            yield from (future.result() for future in pending)

    return repeating(on_threads if threads > 1 else lambda: map(take, batches))


def _converted(in_memory: dict[str, Any], folder: Path) -> Any:
    if not folder.exists():
        columns = {
            side: pyarrow.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])
            for side, array in in_memory.items()
        }
        datasets.Dataset(pyarrow.table(columns)).save_to_disk(folder)
    return datasets.load_from_disk(folder).with_format("numpy")


def _delivered(opener: Opener) -> bytes:
    with opener() as loader:
        parts = [
            np.stack(
                [np.asarray(b["source"])[:, 0].copy(), *(np.asarray(b[s]).sum(1) for s in SIDES)], 1
            )
            for b in loader
        ]
    table = np.concatenate(parts).astype(np.int64)
    return table[np.argsort(table[:, 0])].tobytes()


def _warm(
    job: str, bench: Bench, folder: Path, batch_size: int, long: bool, only: str = ""
) -> Result:
    openers = _openers(bench, folder, batch_size, long)
    if bench.hand_over or only:  # an epoch of each slow peer would take minutes to check
        openers = {name: openers[name] for name in (OURS, only or _TUNED)}
    require_same(
        job, {name: _delivered(next(iter(each.values()))) for name, each in openers.items()}
    )
    return steady_race(job, openers, size, folder, bench)


def run_short_rows(bench: Bench) -> list[Result]:
    return [_warm("npy pairs, 512 B rows", bench, short_rows(bench), 256, long=False)]


def run_small_batches(bench: Bench) -> list[Result]:
    job = "npy pairs, 512 B rows, batches of 32"
    return [_warm(job, bench, short_rows(bench), 32, long=False, only=_TUNED)]


def run_long_rows(bench: Bench) -> list[Result]:
    return [_warm("npy pairs, 256 KiB rows", bench, long_rows(bench), 32, long=True)]


def run_cold(bench: Bench) -> list[Result]:
    folder, kib_a_row = short_rows(bench), {}

    def cold(name: str, prepare: Any) -> Trial:
        def trial() -> float:
            gc.collect()
            data.evict(folder)  # before anything maps the files, since mapped pages stay
            with prepare() as loader:
                blocks, started = _blocks_read(), time.perf_counter()
                pairs = sum(map(size, islice(loader, 16)))
                rate = pairs / (time.perf_counter() - started)
            kib_a_row[name] = (_blocks_read() - blocks) / 2 / (2 * pairs)
            return rate

        return trial

    trials = {
        OURS: {"": cold(OURS, partial(bench.loader, *arguments(folder, 256)))},
        "DataLoader": {
            "2 workers": cold("DataLoader", lambda: torch_loader(PerSample(folder), 256, 2))
        },
    }
    result = race("npy pairs, cold, first 4,096", trials, bench)
    result.remark = "KiB read a row: " + ", ".join(f"{n} {kib:.1f}" for n, kib in kib_a_row.items())
    return [result]


def _blocks_read() -> int:
    everyone = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return sum(resource.getrusage(who).ru_inblock for who in everyone)
