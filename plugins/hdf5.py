"""HDF5 files: each dataset is a field, and its first axis is the sample."""

import os
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from pipelines import ConfigError, Context, DataError, Files, register

FILES_KEPT_OPEN = 128


@register.source("hdf5")
class Hdf5:
    """The rows of the datasets in HDF5 files, such as `images` and `meta/label`."""

    def __init__(
        self, context: Context, path: str | list[str], columns: list[str] | None = None
    ) -> None:
        if find_spec("h5py") is None:
            raise ConfigError('The hdf5 source needs h5py.\npip install "batch-pipelines[hdf5]"')
        files = Files(context, path, (".h5", ".hdf5", ".hdf", ".he5"))
        self.paths, self.facts, self.fingerprint = files.paths, files.facts, files.fingerprint
        self.stamps = [_stamp(each) for each in self.paths]
        found = [{name: about for name, *about in each} for each in files.index(datasets)]
        self.columns = [name.strip("/") for name in columns or found[0]]
        sizes = [
            self._rows(*each, found[0], not columns) for each in zip(self.paths, found, strict=True)
        ]
        self.file_sizes, self.starts = np.array(sizes), np.cumsum([0, *sizes])

    def _rows(self, path: str, own: dict[str, Any], first: dict[str, Any], complete: bool) -> int:
        if not own.keys() >= set(self.columns) or (complete and own.keys() != first.keys()):
            raise (ConfigError if own is first else DataError)(
                f"{path} has the datasets {', '.join(own)}, and not {', '.join(self.columns)}.\n"
                "Set source.columns to those that all files have."
            )
        for name in self.columns:
            if own[name][1] != first[name][1]:
                raise DataError(
                    f'{path} holds {own[name][1]} in "{name}", but {self.paths[0]} holds '
                    f"{first[name][1]}.\nSave all the files with one type."
                )
        rows = {name: own[name][0] for name in self.columns}
        if len(set(rows.values())) != 1:
            found = ", ".join(f"{name}: {count:,}" for name, count in rows.items()) or "none"
            raise DataError(
                f"{path} has no datasets of one length ({found}).\n"
                "Choose those with a row for each sample with source.columns."
            )
        return int(rows[self.columns[0]])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def read(self, indices: np.ndarray) -> dict[str, Any]:
        wanted, order = np.unique(indices, return_inverse=True)  # h5py takes rising rows only
        numbers = self.starts.searchsorted(wanted, "right") - 1
        parts: dict[str, list[np.ndarray]] = {}
        for number in np.unique(numbers).tolist():
            path, rows = self.paths[number], wanted[numbers == number] - self.starts[number]
            if _stamp(path) != self.stamps[number]:
                raise DataError(
                    f"{path} has changed since it was indexed.\nBuild the loader again."
                )
            for name in self.columns:
                values = _rows_of(_dataset(path, name, self.stamps[number], os.getpid()), rows)
                for member in values.dtype.names or [None]:
                    field = f"{name}.{member}" if member else name
                    parts.setdefault(field, []).append(values[member] if member else values)
        return {field: _joined(each, order) for field, each in parts.items()}

    def locate(self, index: int) -> str:
        number = self.starts.searchsorted(index, "right") - 1
        return f"{self.paths[number]}, row {index - self.starts[number]}"


def datasets(path: str) -> Iterator[tuple[str, int, str]]:
    """The name, rows and type of each dataset that has rows."""
    import h5py

    with h5py.File(path, locking=False) as file:
        names: list[str] = []
        file.visit_links(names.append)
        for name in names:
            if isinstance(item := file.get(name), h5py.Dataset) and item.shape:
                is_text = h5py.check_string_dtype(item.dtype)
                yield name, len(item), "text" if is_text else str(item.dtype.newbyteorder("="))


@lru_cache(FILES_KEPT_OPEN)
def _dataset(path: str, name: str, stamp: tuple[int, int], process: int) -> Any:
    """Opened by each process for itself, since HDF5's handles do not survive a fork."""
    import h5py

    dataset = h5py.File(path, locking=False)[name]
    return dataset.asstr("utf-8") if h5py.check_string_dtype(dataset.dtype) else dataset


def _rows_of(dataset: Any, rows: np.ndarray) -> np.ndarray:
    """HDF5 takes longer over a list of rows than over a slice for each run of them."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    return np.concatenate([dataset[run[0] : run[-1] + 1] for run in runs])


def _joined(parts: list[np.ndarray], order: np.ndarray) -> Any:
    if len({part.shape[1:] for part in parts}) == 1:
        return np.concatenate(parts)[order]
    rows = [row for part in parts for row in part]
    return [rows[at] for at in order]


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns
