"""The TSV's passages as JSON Lines, shuffled, beside Hugging Face datasets."""

import csv
import json
from functools import partial
from pathlib import Path

import datasets

from benchmarks import tables
from benchmarks.harness import OURS, Bench, Result


def _write(bench: Bench, folder: Path) -> None:
    with (
        open(tables.passages(bench), encoding="utf-8", newline="") as rows,
        open(folder / "passages.jsonl", "w", encoding="utf-8") as lines,
    ):
        for row in csv.DictReader(rows, delimiter="\t"):
            print(json.dumps(row, ensure_ascii=False), file=lines)


def run(bench: Bench) -> list[Result]:
    folder = bench.folder("json-lines", partial(_write, bench))
    path = folder / "passages.jsonl"
    options = f"loader.batch_size={tables.BATCH_SIZE}", "loader.shuffle=true"
    converted = datasets.Dataset.from_json(str(path), cache_dir=str(folder / "arrow"))
    openers = {
        OURS: {"": partial(bench.loader, "source=jsonl", f"source.path={path}", *options)},
        "Hugging Face": tables.hugging_face_settings(converted),
    }
    return [tables.steady("JSON Lines, shuffled", openers, [folder], bench)]
