"""Shuffled Parquet beside Hugging Face datasets: the first batch, and the steady rate."""

from functools import partial
from pathlib import Path
from typing import Any

import datasets
import pyarrow.csv
import pyarrow.parquet

from benchmarks import tables
from benchmarks.harness import OURS, Bench, Result, race, time_to_first_batch


def _write(bench: Bench, folder: Path) -> None:
    text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(tables.COLUMNS, pyarrow.string()))
    table = pyarrow.csv.read_csv(
        tables.passages(bench), None, pyarrow.csv.ParseOptions(delimiter="\t"), convert_options=text
    )
    rows = -(-len(table) // 4)
    for number in range(4):
        part = table.slice(number * rows, rows)
        pyarrow.parquet.write_table(part, folder / f"{number}.parquet", row_group_size=10_000)


def run(bench: Bench) -> list[Result]:
    folder = bench.folder("parquet", partial(_write, bench))
    options = [f"loader.batch_size={tables.BATCH_SIZE}", "loader.shuffle=true"]
    ours = partial(bench.loader, "source=parquet", f"source.path={folder}", *options)
    arrow = bench.scratch / "parquet-as-arrow"

    def convert() -> Any:
        paths = sorted(map(str, folder.glob("*.parquet")))
        return datasets.Dataset.from_parquet(paths, cache_dir=str(arrow))

    def our_first_batch() -> None:
        with ours() as loader:
            next(iter(loader))

    first = {
        OURS: {"": time_to_first_batch(our_first_batch, folder, bench.scratch / "cache")},
        "Hugging Face": {"conversion": time_to_first_batch(convert, folder, arrow)},
    }
    started = race("Parquet, first batch", first, bench, unit="s")
    shuffled = {OURS: {"": ours}, "Hugging Face": tables.hugging_face_settings(convert())}
    return [
        started,
        tables.steady("Parquet, shuffled", shuffled, [arrow, bench.scratch / "cache"], bench),
    ]
