"""JPEGs in tar shards on a disk, beside WebDataset: scale to 256, crop 224, make a float tensor."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
import webdataset
from torchvision.io import ImageReadMode, decode_image

from benchmarks.harness import OURS, WORKERS, Bench, Opener, Result, steady_race
from benchmarks.peers import torch_loader
from benchmarks.photos import SHARDS, paths_in, photos, write_shards
from benchmarks.pictures import BATCH_SIZE, require_like_pictures, scaled_and_cropped


def _sample(recipe: Any, members: dict[str, Any]) -> dict[str, Any]:
    encoded = torch.frombuffer(bytearray(members["jpg"]), dtype=torch.uint8)
    image = recipe(decode_image(encoded, ImageReadMode.RGB, apply_exif_orientation=True))
    return {"image": image, "__key__": members["__key__"]}


def _openers(
    bench: Bench, folder: Path, centred: bool, *extra: str
) -> dict[str, dict[str, Opener]]:
    shards = webdataset.WebDataset(sorted(map(str, folder.glob("*.tar"))), shardshuffle=SHARDS)
    dataset = shards.shuffle(100).map(partial(_sample, scaled_and_cropped(centred)))
    source = "source=tar", f"source.path={folder}", "source.fields={image: jpg}"
    ours = "dataset=images", *source, f"loader.batch_size={BATCH_SIZE}", *extra
    return {
        OURS: {"": partial(bench.loader, *ours, f"split={'test' if centred else 'train'}")},
        "WebDataset": {f"{WORKERS} workers": partial(torch_loader, dataset, BATCH_SIZE, WORKERS)},
    }


def _race(job: str, bench: Bench, *extra: str) -> Result:
    pictures = photos(bench)
    write = partial(write_shards, list(map(Path, paths_in(pictures))))
    folder = bench.folder(f"shards-{pictures.name}", write)
    centred, timed = (_openers(bench, folder, centre, *extra) for centre in (True, False))
    require_like_pictures(job, centred, field="__key__")
    return steady_race(job, timed, lambda batch: len(batch["image"]), folder, bench)


def run(bench: Bench) -> list[Result]:
    return [
        _race("JPEGs in tar shards", bench),
        _race("The same with decode: {image: {}}", bench, "+decode={image: {}}"),
    ]
