"""Loaders with a decode section."""

import io
import json

from PIL import Image

import pipelines
from tests.helpers import write


def decoded(source, decode, transforms=None, split="train", subset=None, **options):
    """A quiet, inline loader. `source` is a config section or a live source."""
    config = {
        "split": split,
        "subset": subset,
        "decode": decode,
        "transforms": transforms,
        "loader": {"workers": 0, "progress": False, **options},
    }
    if type(source) is dict:
        return pipelines.build({**config, "source": source})
    return pipelines.build(config, source=source)


def manifest(path, rows):
    return {"type": "jsonl", "path": write(path, "".join(f"{json.dumps(row)}\n" for row in rows))}


def encoded(pixels, kind="PNG", **options):
    file = io.BytesIO()
    picture = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    picture.save(file, kind, **options)
    return file.getvalue()
