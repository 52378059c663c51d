"""JPEGs in tar shards on a disk, beside WebDataset: scale to 256, crop 224, make a float tensor."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
import webdataset
from torchvision.io import ImageReadMode, decode_image

from benchmarks.harness import OURS, WORKERS, Bench, Opener, Result, require_same, steady_race
from benchmarks.peers import torch_loader
from benchmarks.photos import SHARDS, paths_in, photos, write_shards
from benchmarks.pictures import BATCH_SIZE, scaled_and_cropped

_RECIPE = scaled_and_cropped(centred=False)


def _sample(members: dict[str, Any]) -> dict[str, Any]:
    encoded = torch.frombuffer(bytearray(members["jpg"]), dtype=torch.uint8)
    image = _RECIPE(decode_image(encoded, ImageReadMode.RGB))
    return {"image": image, "__key__": members["__key__"]}


def _keys(opener: Opener) -> list[str]:
    with opener() as loader:
        return sorted(key for batch in loader for key in batch["__key__"])


def run(bench: Bench) -> list[Result]:
    return [
        _race("JPEGs in tar shards", bench),
        _race("The same with decode: {image: {}}", bench, "+decode={image: {}}"),
    ]


def _race(job: str, bench: Bench, *extra: str) -> Result:
    pictures = photos(bench)
    write = partial(write_shards, list(map(Path, paths_in(pictures))))
    folder = bench.folder(f"shards-{pictures.name}", write)
    shards = sorted(map(str, folder.glob("*.tar")))
    dataset = webdataset.WebDataset(shards, shardshuffle=SHARDS).shuffle(100).map(_sample)
    source = "source=tar", f"source.path={folder}", "source.fields={image: jpg}"
    ours = "dataset=images", *source, f"loader.batch_size={BATCH_SIZE}", *extra
    openers: dict[str, dict[str, Opener]] = {
        OURS: {"": partial(bench.loader, *ours)},
        "WebDataset": {f"{WORKERS} workers": partial(torch_loader, dataset, BATCH_SIZE, WORKERS)},
    }
    require_same(job, {name: _keys(next(iter(each.values()))) for name, each in openers.items()})
    return steady_race(job, openers, lambda batch: len(batch["image"]), folder, bench)
