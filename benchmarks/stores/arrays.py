"""Rows of npy files: a first epoch, a second one, very many files, and memory."""

import io
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.footprint import private_mb
from benchmarks.harness import OURS, Result, Trial, race
from benchmarks.stores.pictures import second_epoch_job
from benchmarks.stores.setting import BUCKET, Setting, apart

FILES, FILE_BYTES, PIECE_BYTES = 16, 64 << 20, 8 << 20
ROWS = {"256 KiB": (256 << 10, 32), "512 bytes": (512, 256)}
"""Their bytes, and the batch size."""


def _npy(rows: int, row_bytes: int) -> bytes:
    """Random, since the server would compress anything else."""
    values = np.frombuffer(os.urandom(rows * row_bytes), np.uint8).reshape(rows, row_bytes)
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def row_files(setting: Setting, row_bytes: int) -> tuple[Path, int]:
    rows = setting.bench.count(FILE_BYTES // row_bytes, 4)

    def write(folder: Path) -> None:
        for number in range(FILES):
            (folder / f"{number}.npy").write_bytes(_npy(rows, row_bytes))

    return setting.bench.folder(f"rows-{row_bytes}", write), FILES * rows


def _size(batch: Any) -> int:
    return len(next(iter(batch.values())))


def _download(url: str, folder: Path, threads: int, samples: int) -> Iterator[dict[str, Any]]:
    from obstore.store import S3Store

    store = S3Store(BUCKET, prefix=url.rpartition("/")[2])

    def fetch(path: str, start: int, stop: int) -> None:
        descriptor = os.open(folder / path, os.O_WRONLY | os.O_CREAT)
        os.pwrite(descriptor, store.get_range(path, start=start, end=stop), start)
        os.close(descriptor)

    pieces = [
        (each["path"], start, min(start + PIECE_BYTES, each["size"]))
        for each in store.list().collect()
        for start in range(0, each["size"], PIECE_BYTES)
    ]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda piece: fetch(*piece), pieces))
    yield {"all": range(samples)}


def first_epochs(setting: Setting) -> list[Result]:
    results = []
    for name, (row_bytes, batch_size) in ROWS.items():
        folder, samples = row_files(setting, row_bytes)
        url, epoch = (
            setting.uploaded(folder),
            partial(setting.first_epoch, size=_size, samples=samples),
        )
        job = ["source=npy", f"source.path={url}", f"loader.batch_size={batch_size}"]
        download = partial(_download, url, setting.cache, samples=samples)
        plain = {f"{n} threads": epoch(partial(download, n)) for n in (8, 16, 32)}
        quarter = f"storage.cache_gb={samples * row_bytes / 4e9:.6f}"
        for how, extra in {
            "the data fits the cache": [],
            "shuffle_block=auto, a cache of a quarter": ["loader.shuffle_block=auto", quarter],
        }.items():
            ours = epoch(partial(setting.ours, *job, "loader.shuffle=true", *extra))
            contenders = {OURS: {"": ours}, "a parallel download": plain}
            results.append(race(f"Rows of {name}, {how}", contenders, setting.bench))
    return results


def _second_epoch(setting: Setting, job: list[str], path: str | Path) -> Trial:
    def measure() -> float:
        with setting.ours(*job, f"source.path={path}", "loader.shuffle=true") as loader:
            sum(map(_size, loader))
            loader.stats(reset=True)
            started = time.perf_counter()
            rate = sum(map(_size, loader)) / (time.perf_counter() - started)
            assert not loader.stats().get("requests")
            return rate

    return lambda: setting.cold(measure)


def second_epochs(setting: Setting) -> list[Result]:
    jobs = {"JPEG files": second_epoch_job(setting)}
    for name, (row_bytes, batch_size) in ROWS.items():
        job = ["source=npy", f"loader.batch_size={batch_size}"]
        jobs[f"rows of {name}"] = job, row_files(setting, row_bytes)[0]
    results = []
    for name, (job, folder) in jobs.items():
        far, near = (_second_epoch(setting, job, at) for at in (setting.uploaded(folder), folder))
        contenders = {OURS: {"": far}, "the same from a disk": {"": near}}
        results.append(race(f"Second epoch, {name}", contenders, setting.bench))
    return results


def many_objects(setting: Setting) -> list[Result]:
    count, data = setting.bench.count(100_000, 8), _npy(8, 512)
    files = ((f"{number}.npy", data) for number in range(count))
    url = setting.uploaded(Path(f"many-{count}"), files)

    def first_batch() -> float:
        started = time.perf_counter()
        with setting.ours("source=npy", f"source.path={url}", "loader.shuffle=true") as loader:
            next(iter(loader))
            return 1 / (time.perf_counter() - started)

    rounds = [(setting.cold(first_batch), apart(first_batch)) for _ in range(setting.bench.rounds)]
    return [
        Result(f"First batch from {count:,} objects, {state}", "s", {OURS: list(rates)}, {OURS: ""})
        for state, rates in zip(("unindexed", "indexed"), zip(*rounds, strict=True), strict=True)
    ]


def memory(setting: Setting) -> str:
    """The peak over an epoch in blocks, beyond that of the imports, the fetcher included."""
    rows, lines = setting.bench.count(FILE_BYTES // 512, 4), []

    def peak(url: str, cache_gb: float) -> float:
        ended, baseline, peaks = threading.Event(), private_mb(), []

        def watch() -> None:
            while not ended.wait(0.2):
                peaks.append(private_mb())

        threading.Thread(target=watch, daemon=True).start()
        job = ["source=npy", f"source.path={url}", "loader.batch_size=256", "loader.shuffle=true"]
        with setting.ours(
            *job, "loader.shuffle_block=auto", f"storage.cache_gb={cache_gb}"
        ) as loader:
            sum(map(_size, loader))
            peaks.append(private_mb())
            ended.set()
        return max(peaks) - baseline

    data = _npy(rows, 512)
    for count in (FILES, 10 * FILES):
        files = ((f"{number}.npy", data) for number in range(count))
        url = setting.uploaded(Path(f"memory-{count}-{rows}"), files)
        peaks = (setting.cold(partial(peak, url, cache_gb)) for cache_gb in (2, 0))
        lines.append(
            "| {:.1f} GB | {:.0f} MB | {:.0f} MB |".format(count * len(data) / 1e9, *peaks)
        )
    return "\n".join(["| Data | With a cache of 2 GB | With none |", "|---|--:|--:|", *lines])
