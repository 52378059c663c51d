"""Small pictures whose pixels say which they are, and a real one."""

import numpy as np
import torch
from matplotlib import cbook
from PIL import Image

from tests.helpers import column, loader_of, write


def shaded(*paths, first=0):
    """The first has the brightness `first`, and each further one 10 more."""
    for number, path in enumerate(paths):
        write(path, np.full((4, 6, 3), (first + 10 * number) % 256, np.uint8))


def shades(batches):
    images = [image for batch in batches for image in batch["image"]]
    scale = 255 if images[0].is_floating_point() else 1
    return [round(image.float().mean().item() * scale / 10) * 10 for image in images]


def images_in(path="d", split="train", **options):
    return loader_of({"type": "images", "path": path, **options}, split=split)


def labelled(path="d", split="train", **options):
    loader = images_in(path, split, **options)
    return loader.classes, column(loader, "label")


def table_of(cells, name="label"):
    """A picture in d/images for each cell of d/labels.csv."""
    shaded(*(f"d/images/p{number}.png" for number in range(len(cells))))
    rows = "".join(f"p{number}.png,{cell}\n" for number, cell in enumerate(cells))
    write("d/labels.csv", f"file,{name}\n{rows}")


def coordinates(height, width):
    """Each pixel holds its row and its column."""
    return np.dstack([*np.indices((height, width)), np.zeros((height, width))]).astype(np.uint8)


def portrait():
    """The file of a real photograph, which comes with matplotlib."""
    return str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))


def photograph(height=75, width=64):
    return np.array(Image.open(portrait()).resize((width, height)))


def planes(pixels):
    return torch.from_numpy(np.array(pixels)).permute(2, 0, 1)


def levels_apart(pixels, expected):
    """On average, of H x W x C and a PIL image or torchvision's C x H x W."""
    expected = planes(expected) if isinstance(expected, Image.Image) else expected
    assert planes(pixels.numpy()).shape == expected.shape
    return (planes(pixels.numpy()).float() - expected).abs().mean().item()
