"""The TSV jobs: shuffled, the first batch, and in order."""

import shutil
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import pandas

from benchmarks import data
from benchmarks.harness import (
    OURS,
    Bench,
    Opener,
    Result,
    race,
    repeating,
    require_same,
    steady_race,
    warm,
)
from benchmarks.peers import hugging_face_batches, torch_loader

COLUMNS = ("id", "text", "title")
BATCH_SIZE = 256


def passages(bench: Bench) -> Path:
    rows = bench.count(500_000, 600)
    return (
        bench.folder("passages", lambda folder: data.write_passages(folder, rows)) / "passages.tsv"
    )


def arguments(path: Path, shuffle: bool = True) -> list[str]:
    options = [f"loader.batch_size={BATCH_SIZE}", f"loader.shuffle={str(shuffle).lower()}"]
    return ["dataset=wiki_passages", f"source.path={path}", *options]


def size(batch: Any) -> int:
    return len(batch["text"])


def _convert(path: Path) -> Any:
    text = datasets.Features({name: datasets.Value("string") for name in COLUMNS})
    cache = str(path.parent / "arrow")
    return datasets.Dataset.from_csv(
        str(path), features=text, cache_dir=cache, sep="\t", na_filter=False
    )


class _Batched:
    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitems__(self, indices: list[int]) -> Any:
        return self.dataset[indices]


def _pandas_chunks(path: Path, rows: int, dtype: Any) -> Iterator[Any]:
    with pandas.read_csv(path, sep="\t", dtype=dtype, na_filter=False, chunksize=rows) as chunks:
        for chunk in chunks:
            columns = {name: chunk[name].tolist() for name in COLUMNS}
            for start in range(0, len(chunk), BATCH_SIZE):
                yield {name: cells[start : start + BATCH_SIZE] for name, cells in columns.items()}


def _delivered(opener: Opener) -> list[int]:
    with opener() as loader:
        rows = (zip(*(batch[name] for name in COLUMNS), strict=True) for batch in loader)
        return sorted(hash(row) for each in rows for row in each)


def _steady(job: str, openers: dict[str, dict[str, Opener]], bench: Bench) -> Result:
    require_same(
        job, {name: _delivered(next(iter(each.values()))) for name, each in openers.items()}
    )
    return steady_race(job, openers, size, passages(bench).parent, bench)


def run(bench: Bench) -> list[Result]:
    path = passages(bench)

    def our_first_batch() -> float:
        shutil.rmtree(bench.scratch / "cache/index", ignore_errors=True)
        warm(path)
        started = time.perf_counter()
        with bench.loader(*arguments(path)) as loader:
            next(iter(loader))
            return 1 / (time.perf_counter() - started)

    def their_conversion() -> float:
        shutil.rmtree(path.parent / "arrow", ignore_errors=True)
        warm(path)
        started = time.perf_counter()
        _convert(path)
        return 1 / (time.perf_counter() - started)

    first = {OURS: {"": our_first_batch}, "Hugging Face": {"conversion": their_conversion}}
    results = [race("TSV, first batch", first, bench, unit="s")]

    converted = _convert(path)
    shuffled: dict[str, dict[str, Opener]] = {
        OURS: {"": partial(bench.loader, *arguments(path))},
        "Hugging Face": {
            "iter": partial(hugging_face_batches, converted, BATCH_SIZE),
            "DataLoader, 0 workers": partial(
                torch_loader, _Batched(converted), BATCH_SIZE, 0, True
            ),
            "DataLoader, 2 workers": partial(
                torch_loader, _Batched(converted), BATCH_SIZE, 2, True
            ),
        },
    }
    in_order: dict[str, dict[str, Opener]] = {
        OURS: {"": partial(bench.loader, *arguments(path, shuffle=False))},
        "pandas": {
            f"chunks of {rows}, {dtype.__name__}": partial(
                repeating, partial(_pandas_chunks, path, rows, dtype)
            )
            for rows in (2048, 16_384)
            for dtype in (object, str)
        },
    }
    return [
        *results,
        _steady("TSV, shuffled", shuffled, bench),
        _steady("TSV, in order", in_order, bench),
    ]
