"""Streams and pipes."""

import os
import random
import tempfile
import threading
from contextlib import suppress

import datasets

from tests.helpers import loader_of


def counting(size=100):
    for value in range(size):
        yield {"value": value}


def self_shuffling():
    return ({"value": value} for value in random.sample(range(100), 100))


def hugging_face():
    return datasets.Dataset.from_dict({"value": range(100)}).to_iterable_dataset(num_shards=5)


def piped(kind, content, chunk=7, loader=None, **options):
    def feed():
        with suppress(BrokenPipeError), open(path, "wb", 0) as pipe:
            data = content if isinstance(content, bytes) else content.encode()
            for at in range(0, len(data), chunk):
                pipe.write(data[at : at + chunk])

    path = os.path.join(tempfile.mkdtemp(dir="."), "pipe")
    os.mkfifo(path)
    threading.Thread(target=feed, daemon=True).start()
    return list(loader_of({"type": kind, "path": path, **options}, **(loader or {})))


ROWS = "".join(f"{n}\tशब्द {n}\n" for n in range(100))
