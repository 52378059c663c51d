"""HDF5 files: each dataset is a field, and its first axis is the sample."""

import os
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from typing import IO, Any, NamedTuple

import numpy as np

from pipelines import ConfigError, Context, DataError, Files, register

SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
FILES_KEPT_OPEN = 128


class DatasetFacts(NamedTuple):
    rows: int
    kind: str


@register.source("hdf5")
def hdf5(context: Context, path: str | list[str], columns: list[str] | None = None) -> Any:
    """The rows of the datasets in HDF5 files, such as `images` and `meta/label`."""
    if find_spec("h5py") is None:
        raise ConfigError('The hdf5 source needs h5py.\npip install "batch-pipelines[hdf5]"')
    files = Files(context, path, SUFFIXES)
    scanned = files.index(datasets_if_self_contained, opened=True)
    # HDF5 finds the other files that one refers to only from its local path.
    by_path = any(None in each for each in scanned)
    if by_path:
        scanned = files.index(datasets)
    found = [{name: DatasetFacts(*facts) for name, *facts in each} for each in scanned]
    chosen = [name.strip("/") for name in columns or found[0]]
    counts = [
        _count_rows(files, number, found, chosen, not columns) for number in range(len(found))
    ]
    return files.rows(counts, Hdf5Reader(Hdf5Files(files, chosen, by_path)))


def _count_rows(
    files: Files,
    number: int,
    found: list[dict[str, DatasetFacts]],
    columns: list[str],
    complete: bool,
) -> int:
    path, own, first = files.locations[number], found[number], found[0]
    if not own.keys() >= set(columns) or (complete and own.keys() != first.keys()):
        error = DataError if number else ConfigError
        raise error(
            f"{path} has the datasets {', '.join(own)}, and not {', '.join(columns)}.\n"
            "Set source.columns to those that all files have."
        )
    for name in columns:
        if own[name].kind != first[name].kind:
            raise DataError(
                f'{path} holds {own[name].kind} in "{name}", but {files.locations[0]} holds '
                f"{first[name].kind}.\nSave all the files with one type."
            )
    rows = {name: own[name].rows for name in columns}
    if len(set(rows.values())) != 1:
        counts = ", ".join(f"{name}: {count:,}" for name, count in rows.items()) or "none"
        raise DataError(
            f"{path} has no datasets of one length ({counts}).\n"
            "Choose those with a row for each sample with source.columns."
        )
    return rows[columns[0]]


def datasets(file: str | IO[bytes]) -> Iterator[tuple[str, int, str]]:
    """The name, rows and type of each dataset that has rows."""
    import h5py

    with h5py.File(file, locking=False) as root:
        for name in _link_names(root):
            if isinstance(item := root.get(name), h5py.Dataset) and item.shape:
                is_text = h5py.check_string_dtype(item.dtype)
                yield name, len(item), "text" if is_text else str(item.dtype.newbyteorder("="))


def datasets_if_self_contained(file: IO[bytes]) -> list[Any]:
    """As `datasets`, or `[None]` for a file that refers to others."""
    import h5py

    with h5py.File(file) as root:
        names = _link_names(root)
        if any(isinstance(root.get(name, getlink=True), h5py.ExternalLink) for name in names):
            return [None]
        for item in map(root.get, names):
            if isinstance(item, h5py.Dataset) and (item.is_virtual or item.external):
                return [None]
    return list(datasets(file))


def _link_names(root: Any) -> list[str]:
    names: list[str] = []
    root.visit_links(names.append)
    return names


@dataclass(eq=False)
class Hdf5Files:
    files: Files
    columns: list[str]
    by_path: bool


class Hdf5Reader:
    def __init__(self, chosen: Hdf5Files) -> None:
        self.chosen = chosen
        weakref.finalize(self, _opened.cache_clear)  # other readers just open theirs again

    def __call__(self, numbers: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
        parts: dict[str, list[np.ndarray]] = {}
        order, taken = np.empty(len(rows), np.int64), 0
        for number in np.unique(numbers).tolist():
            self.chosen.files.require_unchanged(number)
            # Held here, since another thread may drop it from the cache, which would close it.
            opened = _opened(self.chosen, number, os.getpid())
            inside = numbers == number
            wanted, places = np.unique(rows[inside], return_inverse=True)  # h5py takes rising rows
            order[inside], taken = taken + places, taken + len(wanted)
            runs = _runs_of(wanted)
            for name, dataset in opened.datasets.items():
                values = np.concatenate([dataset[run] for run in runs])
                if not values.dtype.names:
                    parts.setdefault(name, []).append(values)
                for member in values.dtype.names or ():
                    parts.setdefault(f"{name}.{member}", []).append(values[member])
        return {field: _joined(each, order) for field, each in parts.items()}


class OpenHdf5:
    """The chosen datasets of one file, which is closed when this goes or the program ends."""

    def __init__(self, chosen: Hdf5Files, number: int) -> None:
        import h5py

        file = None if chosen.by_path else chosen.files.open(number)
        root = h5py.File(file or chosen.files.paths[number], locking=False)
        weakref.finalize(self, _close, root, file)
        self.datasets = {name: root[name] for name in chosen.columns}
        for name, dataset in self.datasets.items():
            if h5py.check_string_dtype(dataset.dtype):
                self.datasets[name] = dataset.asstr("utf-8")


@lru_cache(FILES_KEPT_OPEN)
def _opened(chosen: Hdf5Files, number: int, process: int) -> OpenHdf5:
    """Each process opens its own, since HDF5's handles do not survive a fork."""
    return OpenHdf5(chosen, number)


def _close(root: Any, file: IO[bytes] | None) -> None:
    root.close()
    if file:
        file.close()


def _runs_of(rows: np.ndarray) -> list[slice]:
    """HDF5 takes longer over a list of rows than over a slice for each run of them."""
    (gaps,) = (rows[1:] - rows[:-1] > 1).nonzero()
    starts, lasts = [rows.item(0), *rows[gaps + 1].tolist()], [*rows[gaps].tolist(), rows.item(-1)]
    return [slice(start, last + 1) for start, last in zip(starts, lasts, strict=True)]


def _joined(parts: list[np.ndarray], order: np.ndarray) -> Any:
    if len({part.shape[1:] for part in parts}) == 1:
        return np.concatenate(parts)[order]
    rows = [row for part in parts for row in part]
    return [rows[at] for at in order]
