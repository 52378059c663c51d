"""Short ways to make and run the loaders that several modules' tests need."""

from pipelines.config.plain import read_arguments
from tests.helpers import Arrays, column, loader_of, numbers


def table(path=".", **options):
    return loader_of({"type": "tsv", "path": path, **options}, shuffle=True, progress="auto")


def arrays(path=".", **options):
    return loader_of({"type": "npy", "path": path, **options}, shuffle=True, with_index=True)


def composed(*arguments):
    return read_arguments(arguments)


def read(kind, path=None, loader=None, transforms=None, **options):
    source = {"type": kind, **options} | ({"path": path} if path else {})
    batches = list(loader_of(source, transforms, **(loader or {})))
    return {name: column(batches, name) for name in batches[0]}


def images(path, **options):
    return {"type": "images", "path": path, **options}


def through(transforms, **columns):
    (batch,) = loader_of(Arrays(**columns), transforms, batch_size=10_000)
    return batch


def shuffled(size=20, **options):
    return numbers(size, **{"batch_size": 4, "shuffle": True, **options})
