"""A few pictures with masks and labels, read through the cache step."""

import pytest

from pipelines.sources.images import source as images_module
from tests.helpers import (
    loader_of,
    noise,
    write,
)

CHAIN = {"scale": {"size": 20}, "cache": {}, "random_crop": {"size": 16}, "to_tensor": {}}


SOURCE = {"type": "images", "path": "d"}


@pytest.fixture
def pictures(cache):
    for number in range(6):
        write(f"d/images/{number}.png", noise(30 + number, 40, number))
        write(f"d/masks/{number}.png", noise(30 + number, 40, number)[..., 0])
        write(f"d/labels/{number}.txt", "ab"[number % 2])


@pytest.fixture
def opened(monkeypatch):
    """The pictures that this process has opened."""
    paths, open_picture = [], images_module.open_picture

    def watched(path, *options):
        paths.append(path)
        return open_picture(path, *options)

    monkeypatch.setattr(images_module, "open_picture", watched)
    return paths


def epochs(chain=CHAIN, **options):
    with loader_of(SOURCE, chain, batch_size=4, shuffle=True, **options) as loader:
        return [*loader, *loader]


def uncached(chain=CHAIN):
    return epochs({**chain, "cache": None})


def stored(cache):
    (path,) = (cache / "steps").iterdir()
    return path
