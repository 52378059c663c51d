"""Whole picture recipes beside torchvision's transforms, on tensors and on PIL images."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch.utils.data import default_collate
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import InterpolationMode, v2

from benchmarks.harness import OURS, WORKERS, Bench, Result, require_same, steady_race
from benchmarks.peers import torch_loader
from benchmarks.photos import paths_in, photos
from benchmarks.pictures import BATCH_SIZE, arguments, size

_BICUBIC = InterpolationMode.BICUBIC
_FLOATS = [
    v2.ToImage(),
    v2.ToDtype(torch.float32, scale=True),
    v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], inplace=True),
    v2.ToPureTensor(),
]
_OPENERS = {
    "tensors": partial(decode_image, mode=ImageReadMode.RGB, apply_exif_orientation=True),
    "PIL": lambda path: Image.open(path).convert("RGB"),
}


class _Photos:
    def __init__(
        self, paths: list[str], open_file: Callable[[str], Any], fields: Callable[[Any], Any]
    ) -> None:
        self._paths, self._open, self._fields = paths, open_file, fields

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {**self._fields(self._open(self._paths[index])), "label": index}


def _race(
    job: str, bench: Bench, recipe: list[str], fields: Callable[[Any], Any], mixes: bool = False
) -> Result:
    folder = photos(bench)
    paths = paths_in(folder)
    mix = v2.RandomChoice(
        [v2.MixUp(alpha=0.2, num_classes=len(paths)), v2.CutMix(num_classes=len(paths))]
    )
    collate = (lambda samples: mix(default_collate(samples))) if mixes else None
    openers = {
        OURS: {"": partial(bench.loader, *arguments(folder), *recipe)},
        "torchvision": {
            f"{name}, {WORKERS} workers": partial(
                torch_loader,
                _Photos(paths, open_file, fields),
                BATCH_SIZE,
                WORKERS,
                collate=collate,
            )
            for name, open_file in _OPENERS.items()
        },
    }
    shapes = {}
    for name, settings in openers.items():  # the pixels are random, and tests compare those
        with next(iter(settings.values()))() as loader:
            shapes[name] = {field: each.shape for field, each in next(iter(loader)).items()}
    require_same(job, shapes)
    return steady_race(job, openers, size, folder, replace(bench, seconds=3 * bench.seconds))


def _recipe(*steps: str) -> list[str]:
    crop = "random_resized_crop={size: 224}", "random_flip={}"
    return ["transforms=none", *(f"+transforms.{step}" for step in (*crop, *steps))]


def run_resized_crop(bench: Bench) -> list[Result]:
    steps = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), *_FLOATS])
    job, recipe = "Resized crop, flip, normalise", _recipe("to_tensor={}", "normalize={}")
    return [_race(job, bench, recipe, lambda image: {"image": steps(image)})]


def run_rand_augment(bench: Bench) -> list[Result]:
    crop, erase = v2.RandomResizedCrop(224), v2.RandomErasing(0.25, inplace=True)
    steps = v2.Compose([crop, v2.RandomHorizontalFlip(), v2.RandAugment(), *_FLOATS, erase])
    recipe = _recipe("rand_augment={}", "to_tensor={}", "normalize={}", "random_erasing={p: 0.25}")
    job = "The same with RandAugment and erasing"
    return [_race(job, bench, recipe, lambda image: {"image": steps(image)})]


def run_imagenet(bench: Bench) -> list[Result]:
    crop = v2.RandomResizedCrop(224, interpolation=_BICUBIC)
    erase = v2.RandomErasing(0.25, inplace=True)
    steps = v2.Compose([crop, v2.RandomHorizontalFlip(), v2.RandAugment(), *_FLOATS, erase])
    job = "The same, bicubic, with MixUp and CutMix"
    return [
        _race(
            job,
            bench,
            ["transforms=imagenet_recipe", "source.label_type=class"],
            lambda image: {"image": steps(image)},
            True,
        )
    ]


def _dino_view(side: int, scale: tuple[float, float], blur: float, solarize: float = 0) -> Any:
    return v2.Compose(
        [
            v2.RandomResizedCrop(side, scale, interpolation=_BICUBIC),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            v2.RandomGrayscale(0.2),
            v2.RandomApply([v2.GaussianBlur(9)], blur),
            v2.RandomSolarize(128, solarize),
            *_FLOATS,
        ]
    )


def run_multi_crop(bench: Bench) -> list[Result]:
    first, second = _dino_view(224, (0.4, 1), 1), _dino_view(224, (0.4, 1), 0.1, 0.2)
    small = _dino_view(96, (0.05, 0.4), 0.5)

    def fields(image: Any) -> dict[str, Any]:
        local = torch.stack([small(image) for _ in range(8)])
        return {"global_1": first(image), "global_2": second(image), "local": local}

    return [_race("DINO's 10 views", bench, ["transforms=multi_crop"], fields)]
