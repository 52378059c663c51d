"""The folders of JPEGs that the picture jobs read: generated ones, or the user's."""

import hashlib
import sys
import tarfile
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.harness import Bench, log

SHARDS = 16


class Kind(NamedTuple):
    name: str
    count: int
    size: tuple[int, int]
    slopes: tuple[float, float]
    """How fast the detail of brightness and of colour falls with frequency."""
    quality: int
    subsampling: str


# About 110 KB and 1.4 ms to decode, as ImageNet's are on average.
LIKE_IMAGENET = Kind("imagenet", 4096, (500, 375), (1.65, 1.82), 95, "4:4:4")
SMALL = Kind("small", 4096, (500, 375), (1.45, 2), 85, "4:2:0")
LARGE = Kind("large", 640, (2000, 1500), (1.62, 2), 85, "4:2:0")


def photos(bench: Bench, kind: Kind = LIKE_IMAGENET) -> Path:
    """Each picture has a class folder of its own, so that its label identifies it."""
    count = bench.count(kind.count, 8)
    if bench.photos and kind is LIKE_IMAGENET:
        found, name = _jpegs_in(bench.photos)
        return bench.folder(f"your-photos-{name}", partial(_link, bench.photos, found, count))
    return bench.folder(f"{kind.name}-photos", partial(_write, kind, count))


def paths_in(folder: Path) -> list[str]:
    """In the order of their labels."""
    return [str(folder / f"{n}/photo.jpg") for n in range(len(list(folder.glob("*/photo.jpg"))))]


@cache
def _jpegs_in(users: Path) -> tuple[list[Path], str]:
    """The files, and a name that changes when they do. Listed once for all jobs."""
    if not users.is_dir():
        sys.exit(f"{users} is no folder.\nGive --photos a folder of JPEGs.")
    found = (path for path in users.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    files = sorted(path for path in found if path.is_file() and not path.name.startswith("."))
    versions = [(str(path), path.stat().st_mtime_ns) for path in files]
    return files, hashlib.sha256(ascii(versions).encode()).hexdigest()[:8]


def _is_readable(path: Path) -> bool:
    """The peers cannot skip a bad file."""
    try:
        with Image.open(path, formats=["JPEG"]) as picture:
            picture.load()
    except (OSError, Image.DecompressionBombError) as error:
        log(f"{path} is left out: {error}")
        return False
    return True


def _link(users: Path, found: list[Path], count: int, folder: Path) -> None:
    chosen = list(filter(_is_readable, found[:: max(1, len(found) // count)][:count]))
    if not chosen:
        sys.exit(f"{users} holds no readable .jpg or .jpeg file.\nGive --photos a folder of JPEGs.")
    # Too few are repeated, or the start of an epoch would be all that is timed.
    for number in range(count):
        (link := folder / f"{number}/photo.jpg").parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(chosen[number % len(chosen)])


def _write(kind: Kind, count: int, folder: Path) -> None:
    """Noise whose detail falls with frequency as a photograph's does."""
    rng, (width, height) = np.random.default_rng(0), kind.size
    frequency = np.hypot(np.fft.fftfreq(height + 200)[:, None], np.fft.rfftfreq(width + 200))
    amplitudes = (frequency + 0.004) ** -np.array(kind.slopes)[[0, 1, 1], None, None]
    for number in range(count):
        if number % 64 == 0:
            planes = np.fft.irfft2(np.exp(2j * np.pi * rng.random(amplitudes.shape)) * amplitudes)
            planes *= (np.array([45, 12, 12]) / planes.std(axis=(1, 2)))[:, None, None]
            values = (planes + 128).clip(0, 255).astype(np.uint8)
            scene = Image.merge("YCbCr", [Image.fromarray(plane) for plane in values])
        left, top = rng.integers(0, 200, 2).tolist()
        (folder / str(number)).mkdir(exist_ok=True)
        scene.crop((left, top, left + width, top + height)).save(
            folder / f"{number}/photo.jpg", quality=kind.quality, subsampling=kind.subsampling
        )


def write_shards(paths: list[Path], folder: Path) -> None:
    for shard in range(min(SHARDS, len(paths))):
        path = folder / f"{shard}.tar"
        with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT, dereference=True) as archive:
            for photo in paths[shard::SHARDS]:
                archive.add(photo, f"{photo.parent.name}.jpg")
