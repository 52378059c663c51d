"""Pictures cached at 256, then a random resized crop and a flip, as bytes, beside FFCV."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from queue import Empty
from typing import Any

from benchmarks.harness import (
    OURS,
    WORKERS,
    Batches,
    Bench,
    Opener,
    Result,
    log,
    steady_race,
)
from benchmarks.photos import photos
from benchmarks.pictures import BATCH_SIZE, arguments, require_like_pictures, size

_QUALITY = 90
# FFCV encodes with OpenCV, and decodes with the fast and less exact DCT.
_TOLERANCE = {"raw": 0.0, "jpg": 3.0}
_SCALED = "transforms=none", "+transforms.scale={size: 256}"
_CENTRED = f"+transforms.centre={{_target_: {__name__}.Centre}}"
_AUGMENTED = "+transforms.random_resized_crop={size: 224}", "+transforms.random_flip={}"


class Centre:
    """FFCV's centre crop, which rounds an odd margin down where ours rounds it to even."""

    work = "light"

    def __call__(self, sample: dict[str, Any], rng: Any) -> dict[str, Any]:
        top, left = ((side - 224) // 2 for side in sample["image"].shape[:2])
        return sample | {"image": sample["image"][top : top + 224, left : left + 224]}


class _Scaled:
    """The very pixels that our cache step gets."""

    def __init__(self, bench: Bench, folder: Path) -> None:
        in_order = *arguments(folder), *_SCALED, "loader.batch_size=1", "loader.shuffle=false"
        with bench.loader(*in_order) as loader:
            self._samples = [(b["image"][0].numpy(), int(b["label"][0])) for b in loader]

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self._samples[index]


def _convert(bench: Bench, pictures: Path, mode: str, folder: Path) -> None:
    from ffcv.fields import IntField, RGBImageField
    from ffcv.writer import DatasetWriter

    fields = {"image": RGBImageField(mode, jpeg_quality=_QUALITY), "label": IntField()}
    scaled = _Scaled(bench, pictures)
    largest = max(scaled[index][0].nbytes for index in range(len(scaled)))
    page_size = max(8 << 20, 1 << largest.bit_length())  # its default, unless a picture needs more
    writer = DatasetWriter(str(folder / "photos.beton"), fields, page_size, num_workers=2)
    writer.from_indexed_dataset(scaled)


def _ffcv(path: Path, threads: int, centred: bool) -> Opener:
    """Its loader compiles its steps once, so all trials share it."""
    from ffcv.fields import decoders
    from ffcv.loader import Loader, OrderOption
    from ffcv.transforms import RandomHorizontalFlip, ToTensor

    cropping = (
        [decoders.CenterCropRGBImageDecoder((224, 224), ratio=224 / 256)]
        if centred
        else [decoders.RandomResizedCropRGBImageDecoder((224, 224)), RandomHorizontalFlip()]
    )
    steps = {"image": [*cropping, ToTensor()], "label": [decoders.IntDecoder(), ToTensor()]}
    loader = Loader(
        str(path), BATCH_SIZE, threads, order=OrderOption.RANDOM, pipelines=steps, drop_last=False
    )

    @contextmanager
    def opened() -> Iterator[Batches]:
        passes = _Passes(loader)
        yield passes
        passes.finish()

    return opened


class _Passes:
    def __init__(self, loader: Any) -> None:
        self._loader, self._current = loader, iter(())

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self._current = iter(self._loader)
        return ({"image": image, "label": label} for image, label in self._current)

    def finish(self) -> None:
        """Its thread would go on beside the next contender."""
        self._current.close()
        while self._current.is_alive():  # it waits for ever for room to say that the epoch is over
            with suppress(Empty):
                self._current.output_queue.get(timeout=0.01)


def _race(job: str, bench: Bench, cache: str, mode: str) -> Result:
    folder = photos(bench)
    ours = partial(bench.loader, *arguments(folder), *_SCALED, f"+transforms.cache={cache}")
    centred: dict[str, dict[str, Opener]] = {OURS: {"": partial(ours, _CENTRED)}}
    timed: dict[str, dict[str, Opener]] = {OURS: {"": partial(ours, *_AUGMENTED)}}
    files = [bench.scratch / "cache/steps"]
    if find_spec("ffcv"):
        name = f"ffcv-{mode}-{folder.name}"
        files.append(bench.folder(name, partial(_convert, bench, folder, mode)))
        peer = partial(_ffcv, files[1] / "photos.beton", WORKERS)
        centred["FFCV"] = {"": peer(centred=True)}
        timed["FFCV"] = {f"{WORKERS} threads": peer(centred=False)}
    else:
        log("FFCV is left out, since it is not installed.")
    require_like_pictures(job, centred, tolerance=_TOLERANCE[mode])  # which fills the cache step
    return steady_race(job, timed, size, files, bench)


def run_raw(bench: Bench) -> list[Result]:
    return [_race("Cached at 256, resized crop, flip", bench, "{}", "raw")]


def run_jpeg(bench: Bench) -> list[Result]:
    cache = f"{{format: jpeg, quality: {_QUALITY}}}"
    return [_race("Cached at 256 as JPEG, resized crop, flip", bench, cache, "jpg")]
