"""The JPEG jobs: scale to 256, crop 224 at random, and make a float tensor."""

import random
import shutil
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
import spdl.io
import torch
from spdl.pipeline import PipelineBuilder
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

import pipelines
from benchmarks.harness import (
    LIMIT,
    OURS,
    WORKERS,
    Bench,
    Opener,
    Result,
    log,
    repeating,
    require_same,
    steady_race,
)
from benchmarks.peers import torch_loader
from benchmarks.photos import LARGE, LIKE_IMAGENET, Kind, paths_in, photos

BATCH_SIZE = 32
# Each picture is a class, which looks like a mistake. The first release lacks the option.
_LABELS = ["source.label_type=class"] if hasattr(pipelines, "Content") else []
CACHED = "transforms.cache.before=random_crop"
# Mean levels of 255 that a contender may differ by. FFmpeg scales and converts colour its own way.
_TOLERANCE, _TOLERANCE_OF_SPDL = 0.5, 8.0


def arguments(folder: Path) -> list[str]:
    return ["dataset=images", f"source.path={folder}", f"loader.batch_size={BATCH_SIZE}", *_LABELS]


def size(batch: Any) -> int:
    return len(batch["label"])


def scaled_and_cropped(centred: bool, as_bytes: bool = False) -> Any:
    """`as_bytes` leaves H x W x C uint8, as a config without `to_tensor` does."""
    crop = v2.CenterCrop(224) if centred else v2.RandomCrop(224)
    last = _channels_last if as_bytes else v2.ToDtype(torch.float32, scale=True)
    return v2.Compose([v2.Resize(256), crop, last])


def _channels_last(image: Any) -> Any:
    return image.permute(1, 2, 0)


class Torchvision:
    def __init__(self, paths: list[str], centred: bool) -> None:
        self.paths, self.transform = paths, scaled_and_cropped(centred)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> dict[str, Any]:
        image = decode_image(self.paths[index], ImageReadMode.RGB, apply_exif_orientation=True)
        return {"image": self.transform(image), "label": index}


def _spdl_batches(paths: list[str], centred: bool, threads: int) -> Iterator[Any]:
    def load(index: int) -> tuple[int, Any]:
        place = "" if centred else f":(iw-224)*{random.random()}:(ih-224)*{random.random()}"
        edits = f"scale=-1:256:flags=bilinear,format=rgb24,crop=224:224{place}"
        packets = spdl.io.demux_image(paths[index])
        return index, spdl.io.decode_packets(packets, filter_desc=edits)

    def collate(items: list[tuple[int, Any]]) -> dict[str, Any]:
        pixels = spdl.io.to_torch(spdl.io.convert_frames([frame for _, frame in items]))
        return {"image": pixels.permute(0, 3, 1, 2) / 255, "label": [index for index, _ in items]}

    order = random.sample(range(len(paths)), len(paths))
    stages = PipelineBuilder().add_source(order).pipe(load, concurrency=threads)
    pipeline = stages.aggregate(BATCH_SIZE).pipe(collate).add_sink(4).build(num_threads=threads + 1)
    with pipeline.auto_stop():
        yield from pipeline


def _decoding_alone(paths: list[str]) -> Iterator[Any]:
    def decode(part: list[str]) -> dict[str, Any]:
        return {"label": [len(simplejpeg.decode_jpeg(Path(path).read_bytes())) for path in part]}

    with ThreadPoolExecutor(WORKERS) as pool:
        pending: deque[Any] = deque()
        for start in range(0, len(paths), 8):
            pending.append(pool.submit(decode, paths[start : start + 8]))
            if len(pending) >= 2 * WORKERS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _openers(
    bench: Bench, folder: Path, centred: bool, *extra: str
) -> dict[str, dict[str, Opener]]:
    paths = paths_in(folder)
    dataset = Torchvision(paths, centred)
    split = f"split={'test' if centred else 'train'}"
    openers: dict[str, dict[str, Opener]] = {
        OURS: {"": partial(bench.loader, *arguments(folder), split, *extra)},
        "torchvision": {f"{WORKERS} workers": partial(torch_loader, dataset, BATCH_SIZE, WORKERS)},
        "SPDL": {
            f"{n} threads": partial(repeating, partial(_spdl_batches, paths, centred, n))
            for n in (WORKERS, 2 * WORKERS)
        },
        LIMIT: {
            f"full decoding, {WORKERS} threads": partial(repeating, partial(_decoding_alone, paths))
        },
    }
    if not shutil.which("ffmpeg"):
        log("SPDL is left out, since it needs FFmpeg.")
        del openers["SPDL"]
    elif bench.photos:
        log("SPDL is left out, since it does not turn pictures as their EXIF data says.")
        del openers["SPDL"]
    return openers


def require_like_pictures(
    job: str,
    openers: dict[str, dict[str, Opener]],
    field: str = "label",
    tolerance: float = _TOLERANCE,
) -> None:
    """With a centre crop, all must give each picture once and the first few with like pixels.

    `field` holds each picture's number. SPDL has a tolerance of its own.
    """
    labels, pixels = {}, {}
    for name in openers.keys() - {LIMIT}:
        labels[name], kept = [], {}
        with next(iter(openers[name].values()))() as loader:
            for batch in loader:
                numbers = np.ravel(batch[field]).astype(int).tolist()
                labels[name] += numbers
                kept |= {n: batch["image"][at].clone() for at, n in enumerate(numbers) if n < 8}
        some = torch.stack([kept[n] for n in sorted(kept)])
        pixels[name] = some * 255 if some.is_floating_point() else some.float()
    require_same(job, {name: sorted(each) for name, each in labels.items()})
    for name in pixels.keys() - {OURS}:
        levels = (pixels[name] - pixels[OURS]).abs().mean().item()
        if levels > (allowed := _TOLERANCE_OF_SPDL if name == "SPDL" else tolerance):
            sys.exit(
                f"{job}: the pixels of {name} and {OURS} differ by {levels:.2f} levels, and "
                f"{allowed:g} are allowed.\nOne of them reads the first eight pictures otherwise. "
                "Look at those in the scratch folder."
            )


def _race(job: str, bench: Bench, kind: Kind, keep: Callable[[str], bool], *extra: str) -> Result:
    folder = photos(bench, kind)
    centred, timed = (
        {name: each for name, each in _openers(bench, folder, centre, *extra).items() if keep(name)}
        for centre in (True, False)
    )
    require_like_pictures(job, centred)
    with timed[OURS][""]() as loader:
        sum(map(size, loader))  # a first epoch, which fills the cache step if there is one
    longer = replace(bench, seconds=bench.seconds * (3 if kind is LARGE else 1.5))
    return steady_race(job, timed, size, folder, longer)


def run_small(bench: Bench) -> list[Result]:
    return [_race("JPEG, scale, crop", bench, LIKE_IMAGENET, lambda _: True)]


def run_large(bench: Bench) -> list[Result]:
    return [_race("JPEG 2000 x 1500, scale, crop", bench, LARGE, lambda _: True)]


def run_cached(bench: Bench) -> list[Result]:
    keep = (OURS, "torchvision").__contains__
    return [_race("JPEG, cached at 256, crop", bench, LIKE_IMAGENET, keep, CACHED)]
