"""The datasets that a file holds, and their types."""

import math
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np


class DatasetFacts(NamedTuple):
    name: str
    rows: int
    kind: str
    members: list[str]
    """Of a compound type."""
    labels: dict[str, int]
    """Of an enum."""
    fault: str
    """Why it cannot be read, if so."""
    axes: int = 1
    raw_chunks: int = 0
    """How many it has, if they hold its values just as NumPy would. A contiguous one has 1."""


class RefersToOthers(Exception):
    """HDF5 finds the other files that one refers to only from its local path."""


def datasets(file: IO[bytes]) -> list[DatasetFacts | None]:
    """Each dataset, or `[None]` for a file that refers to others."""
    import h5py

    try:
        with h5py.File(file) as root:
            return list(walk(root, "", [root], alone=True))
    except RefersToOthers:
        return [None]


def walk(group: Any, prefix: str, above: list[Any], alone: bool) -> Iterator[DatasetFacts]:
    """Unlike HDF5's own visit, it follows links to groups."""
    import h5py

    for key in sorted(group):
        name, link = prefix + key, group.get(key, getlink=True)
        is_external = isinstance(link, h5py.ExternalLink)
        if alone and is_external:
            raise RefersToOthers
        try:
            item = group[key]
        except (KeyError, OSError, RuntimeError) as error:
            if isinstance(link, h5py.HardLink):
                raise
            target = f"{link.path} in {link.filename}" if is_external else link.path
            fault = f"is a link to {target}, which cannot be opened: {error.args[-1]}"
            yield DatasetFacts(name, 0, "", [], {}, fault)
            continue
        if alone and item.id.fileno != group.id.fileno:  # a soft link through an external one
            raise RefersToOthers
        if isinstance(item, h5py.Group) and item not in above:
            yield from walk(item, f"{name}/", [*above, item], alone)
        elif isinstance(item, h5py.Dataset):
            # First, since HDF5 may look for parts without end to find the shape.
            if alone and (item.is_virtual or item.external):
                raise RefersToOthers
            if item.shape is not None:
                yield _facts_of(name, item)


def _facts_of(name: str, dataset: Any) -> DatasetFacts:
    import h5py

    rows = len(dataset) if dataset.shape else 0
    try:
        dtype = dataset.dtype
        labels = h5py.check_enum_dtype(dtype.base) or {}
        members = list(dtype.names or ())
        return DatasetFacts(
            name, rows, _kind(dtype), members, labels, "", dataset.ndim, _raw_chunks(dataset)
        )
    except (TypeError, ValueError) as error:
        return DatasetFacts(
            name, rows, "", [], {}, f"has a type that is not read: {error}", dataset.ndim
        )


def _raw_chunks(dataset: Any) -> int:
    import h5py

    dtype, creation = dataset.dtype, dataset.id.get_create_plist()
    if dtype.kind not in "biufc" or not dataset.size or creation.get_nfilters():
        return 0
    if not dataset.id.get_type().equal(h5py.h5t.py_create(dtype, logical=True)):
        return 0  # such as whole numbers of 12 bits, which HDF5 converts
    if not dataset.chunks:
        is_written = dataset.id.get_storage_size() == dataset.nbytes
        return int(is_written and dataset.id.get_offset() is not None)
    # Releases of HDF5 differ on whether a chunk's offset counts a user block.
    if dataset.file.userblock_size or not hasattr(dataset.id, "chunk_iter"):
        return 0
    if dataset.maxshape[1:] != dataset.shape[1:]:  # HDF5 then gives some chunks a wrong corner
        return 0
    return math.prod(-(-a // b) for a, b in zip(dataset.shape, dataset.chunks, strict=True))


def _kind(dtype: np.dtype[Any]) -> str:
    """Equal for the types that give the same values in a batch."""
    import h5py

    if h5py.check_string_dtype(dtype):
        return "text"
    if dtype.subdtype:
        return f"{_kind(dtype.base)} {list(dtype.shape)}"
    if dtype.names:
        return f"({', '.join(f'{name}: {_kind(dtype[name])}' for name in dtype.names)})"
    if (item := h5py.check_vlen_dtype(dtype)) is not None:
        if not item.isnative:
            raise TypeError("h5py swaps the bytes of variable-length rows in this byte order")
        return f"rows of {_kind(item)}"
    if h5py.check_ref_dtype(dtype):
        raise TypeError("references mean nothing outside their open file")
    return str(dtype.newbyteorder("="))
