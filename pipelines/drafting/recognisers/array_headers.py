"""The shapes and types of the arrays in npy, npz and HDF5 files."""

import zipfile
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from pipelines.core.errors import ConfigError, DataError, first_line
from pipelines.drafting.file_tree import FileTree
from pipelines.sources.npy.header import MAX_HEADER_BYTES, read_header
from pipelines.storage.file_set import FileSet

_HEAD_BYTES = 16 << 10
_MOST_ARRAYS = 200


class ArrayFacts(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        sizes = " x ".join(f"{size:,}" for size in self.shape) or "one"
        return f"{sizes} {'records' if self.dtype.names else self.dtype.name}"


def npy_facts(tree: FileTree, name: str) -> ArrayFacts:
    head = tree.store.read_range(tree.path(name), 0, _HEAD_BYTES)
    return _facts(tree, name, head, tree.size(name))


def npz_facts(tree: FileTree, name: str) -> dict[str, ArrayFacts]:
    found = {}
    try:
        with tree.store.open(tree.path(name)) as file, zipfile.ZipFile(file) as archive:
            for member in archive.infolist()[:_MOST_ARRAYS]:
                if member.filename.endswith(".npy"):
                    with archive.open(member) as contents:
                        head = contents.read(_HEAD_BYTES)
                    found[member.filename[:-4]] = _facts(tree, name, head, member.file_size)
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise _unreadable(tree.path(name), "npz", error) from None
    return found


def hdf5_facts(tree: FileTree, name: str) -> dict[str, ArrayFacts]:
    if find_spec("h5py") is None:
        raise ConfigError(
            f'{tree.path(name)} is HDF5, which needs h5py.\npip install "batch-pipelines[hdf5]"'
        )
    import h5py

    found: dict[str, ArrayFacts] = {}

    def note(key: str, item: Any) -> bool | None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            found[key] = ArrayFacts(item.shape, item.dtype)
        return True if len(found) == _MOST_ARRAYS else None  # which ends the visit

    try:
        with tree.store.open(tree.path(name)) as file, h5py.File(file) as root:
            root.visititems(note)
    except OSError as error:
        raise _unreadable(tree.path(name), "HDF5", error) from None
    return found


def _facts(tree: FileTree, name: str, head: bytes, size: int) -> ArrayFacts:
    path = tree.path(name)
    files = FileSet(tree.store, [path])
    layout, rows, _, _ = read_header(files, 0, (0, size), head, MAX_HEADER_BYTES, path)
    return ArrayFacts(() if layout.row_shape is None else (rows, *layout.row_shape), layout.dtype)


def _unreadable(path: str, kind: str, error: Exception) -> DataError:
    return DataError(
        f"{path} cannot be read as {kind}: {first_line(str(error))}.\nCopy it again. In a git "
        "clone, run git lfs pull."
    )
