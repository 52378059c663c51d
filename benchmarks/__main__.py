"""Generates the data, checks that all contenders deliver the same samples, and times them."""

import argparse
import gc
import os
import tempfile
import warnings
from functools import partial
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"  # before datasets is imported: nothing here needs a network

from benchmarks import (
    arrays,
    beyond_memory,
    cached_pictures,
    existing,
    hdf5,
    json_lines,
    language_models,
    many_files,
    media,
    modes,
    parquet,
    pictures,
    recipes,
    report,
    scale,
    shards,
    tables,
    tokens,
)
from benchmarks.harness import Bench, log

BESIDE_PEERS = {
    "short-rows": arrays.run_short_rows,
    "small-batches": arrays.run_small_batches,
    "long-rows": arrays.run_long_rows,
    "cold": arrays.run_cold,
    "beyond-memory": beyond_memory.run,
    "many-files": many_files.run_first_batch,
    "many-files-epoch": many_files.run_epoch,
    "hdf5": hdf5.run,
    "tsv": tables.run,
    "jsonl": json_lines.run,
    "parquet": parquet.run,
    "tokens": tokens.run,
    "token-files": language_models.run_token_files,
    "dataset": existing.run,
    "small-jpeg": pictures.run_small,
    "large-jpeg": pictures.run_large,
    "cached-jpeg": pictures.run_cached,
    "tar": shards.run,
    "ffcv-raw": cached_pictures.run_raw,
    "ffcv-jpeg": cached_pictures.run_jpeg,
    "resized-crop": recipes.run_resized_crop,
    "rand-augment": recipes.run_rand_augment,
    "imagenet-recipe": recipes.run_imagenet,
    "multi-crop": recipes.run_multi_crop,
    "wav": media.run_wav,
    "flac": media.run_flac,
    "clips": media.run_clips,
}
RACES = BESIDE_PEERS | {
    "idle-modes": partial(modes.run, busy=False),
    "busy-modes": partial(modes.run, busy=True),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    everything = [*RACES, "planning", "packing", "memory"]
    parser.add_argument("--jobs", nargs="+", choices=everything, default=everything)
    parser.add_argument("--scratch", type=Path, help="keeps the data; default: a temporary folder")
    parser.add_argument(
        "--scale", type=float, default=1.0, help="multiplies the data's size; default: 1"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="the length of one timing")
    parser.add_argument("--photos", type=Path, help="your JPEGs, in place of generated ones")
    parser.add_argument("--chart", type=Path, help="a PNG file to write")
    options = parser.parse_args()
    gc.freeze()  # or each collection between trials would walk all the imported libraries
    warnings.filterwarnings("ignore", "This DataLoader will create|The given NumPy array")

    with tempfile.TemporaryDirectory(prefix="pipelines-benchmarks-") as temporary:
        scratch = (options.scratch or Path(temporary)).resolve()
        photos = options.photos and options.photos.resolve()
        bench = Bench(scratch, options.scale, options.rounds, options.seconds, photos=photos)
        results = []
        for job in filter(RACES.__contains__, options.jobs):
            results += (finished := RACES[job](bench))
            log(report.table(finished))
        if results:
            print(report.table(results), end="\n\n")
        if "planning" in options.jobs:
            print(tokens.planning(bench), end="\n\n")
        if "packing" in options.jobs:
            print(language_models.packing(bench), end="\n\n")
        if "memory" in options.jobs:
            print(scale.run(bench))
    if options.chart:
        report.chart(results, options.chart)


if __name__ == "__main__":
    main()
