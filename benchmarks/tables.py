"""The TSV jobs: shuffled, the first batch, and in order."""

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
    time_to_first_batch,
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


def convert(path: Path, columns: tuple[str, ...] = COLUMNS, cache: Path | None = None) -> Any:
    text = datasets.Features({name: datasets.Value("string") for name in columns})
    folder = str(cache or path.parent / "arrow")
    return datasets.Dataset.from_csv(
        str(path), features=text, cache_dir=folder, sep="\t", na_filter=False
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


def steady(
    job: str, openers: dict[str, dict[str, Opener]], files: list[Path], bench: Bench
) -> Result:
    require_same(
        job, {name: _delivered(next(iter(each.values()))) for name, each in openers.items()}
    )
    return steady_race(job, openers, size, files, bench)


def hugging_face_settings(dataset: Any) -> dict[str, Opener]:
    return {"iter": partial(hugging_face_batches, dataset, BATCH_SIZE)} | {
        f"DataLoader, {workers} workers": partial(
            torch_loader, _Batched(dataset), BATCH_SIZE, workers, True
        )
        for workers in (0, 2)
    }


def run(bench: Bench) -> list[Result]:
    path = passages(bench)

    def our_first_batch() -> None:
        with bench.loader(*arguments(path)) as loader:
            next(iter(loader))

    conversion = time_to_first_batch(partial(convert, path), path, path.parent / "arrow")
    first = {
        OURS: {"": time_to_first_batch(our_first_batch, path, bench.scratch / "cache/index")},
        "Hugging Face": {"conversion": conversion},
    }
    results = [race("TSV, first batch", first, bench, unit="s")]
    shuffled: dict[str, dict[str, Opener]] = {
        OURS: {"": partial(bench.loader, *arguments(path))},
        "Hugging Face": hugging_face_settings(convert(path)),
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
        steady("TSV, shuffled", shuffled, [path.parent], bench),
        steady("TSV, in order", in_order, [path.parent], bench),
    ]
