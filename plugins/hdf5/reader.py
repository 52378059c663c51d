"""Reads rows from files that each process keeps open."""

import os
import weakref
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import IO, Any

import numpy as np

from pipelines import DataError, DeferredVolume, Files

from .layout import ranges_of
from .links import LinkedFiles, open_by_path, targets_of
from .raw_rows import RawRows

FILES_KEPT_OPEN = 128


@dataclass(eq=False)
class Hdf5Files:
    files: Files
    columns: dict[str, str]
    """The field that each dataset becomes."""
    linked: dict[int, LinkedFiles]
    """For each file that refers to others."""
    by_file: bool
    """Whether a sample is all of a file's datasets, and not a row of each."""
    volumes: set[str]
    """The datasets of which only a crop's patch is to be read."""
    raw: dict[str, RawRows]
    """Those that are read without HDF5."""


class Hdf5Reader:
    def __init__(self, chosen: Hdf5Files) -> None:
        self.chosen = chosen
        weakref.finalize(self, _opened.cache_clear)

    def __reduce__(self) -> tuple[Any, ...]:
        return Hdf5Reader, (self.chosen,)

    def __call__(self, numbers: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
        return self._read(numbers, rows, self.chosen.columns)

    def read_narrowed(
        self, numbers: np.ndarray, rows: np.ndarray, fields: list[str]
    ) -> dict[str, Any]:
        def holds(name: str, field: str) -> bool:
            return field == name or field.startswith(f"{name}.")

        columns = self.chosen.columns
        if all(any(holds(name, field) for name in columns.values()) for field in fields):
            columns = {
                old: new for old, new in columns.items() if any(holds(new, f) for f in fields)
            }
        return self._read(numbers, rows, columns)

    def _read(
        self, numbers: np.ndarray, rows: np.ndarray, columns: dict[str, str]
    ) -> dict[str, Any]:
        raw = self.chosen.raw
        others = {stored: name for stored, name in columns.items() if stored not in raw}
        by_hdf5 = self._by_hdf5(numbers, rows, others) if others else {}
        if not others:
            for number in set(numbers.tolist()):
                self.chosen.files.require_unchanged(number)
        fields: dict[str, Any] = {}
        for stored, name in columns.items():
            fields |= {name: raw[stored].read(numbers, rows)} if stored in raw else by_hdf5[name]
        return fields

    def _by_hdf5(
        self, numbers: np.ndarray, rows: np.ndarray, columns: dict[str, str]
    ) -> dict[str, dict[str, Any]]:
        """The fields of each dataset, which has several if it is of a compound type."""
        parts: dict[str, dict[str, list[Any]]] = {
            name: defaultdict(list) for name in columns.values()
        }
        order, taken = np.empty(len(rows), np.int64), 0
        for number in np.unique(numbers).tolist():
            # Held here, since another thread may drop it from the cache, which would close it.
            opened = self._unchanged(number)
            inside = numbers == number
            wanted, places = np.unique(rows[inside], return_inverse=True)  # h5py takes rising rows
            order[inside], taken = taken + places, taken + len(wanted)
            runs = _runs_of(wanted)
            for stored, name in columns.items():
                dataset = opened.datasets[stored]
                if stored in self.chosen.volumes:
                    volumes = self._volumes(number, stored, dataset.shape, wanted)
                    parts[name][name].append(volumes)
                    continue
                if self.chosen.by_file:
                    values = dataset[...][None]
                else:
                    values = np.concatenate([dataset[run] for run in runs])
                if not values.dtype.names:
                    parts[name][name].append(values)
                for member in values.dtype.names or ():
                    parts[name][f"{name}.{member}"].append(values[member])
        return {
            name: {field: _joined(each, order) for field, each in own.items()}
            for name, own in parts.items()
        }

    def _volumes(
        self, number: int, stored: str, shape: tuple[int, ...], rows: np.ndarray
    ) -> list[DeferredVolume]:
        read = partial(self._patch, number, stored)
        if self.chosen.by_file:
            return [DeferredVolume(shape, partial(read, ()))]
        return [DeferredVolume(shape[1:], partial(read, (row,))) for row in rows.tolist()]

    def _patch(
        self, number: int, stored: str, row: tuple[int, ...], patch: tuple[slice, ...]
    ) -> np.ndarray:
        opened = self._unchanged(number)
        values: np.ndarray = opened.datasets[stored][*row, *patch]
        return values.astype(values.dtype.newbyteorder("="), copy=False)

    def _unchanged(self, number: int) -> "OpenHdf5":
        self.chosen.files.require_unchanged(number)
        if number in self.chosen.linked:
            self.chosen.linked[number].require_unchanged()
        return _opened(self.chosen, number, os.getpid())

    def ranges(self, numbers: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Where these rows lie, so that they can be fetched ahead."""
        found = [np.empty((3, 0), np.int64)]
        found += [each.ranges(numbers, rows) for each in self.chosen.raw.values()]
        for number in np.unique(numbers).tolist() if self.chosen.files.is_remote else ():
            own = np.unique(rows[numbers == number])
            for dataset in _opened(self.chosen, number, os.getpid()).stored:
                starts, stops = ranges_of(
                    dataset, np.arange(len(dataset)) if self.chosen.by_file else own
                )
                found.append(np.stack([np.full_like(starts, number), starts, stops]))
        return tuple(np.concatenate(found, axis=1))

    def release_files(self) -> None:
        _opened.cache_clear()  # other readers just open theirs again


class OpenHdf5:
    """The chosen datasets of one file, which is closed when this goes or the program ends."""

    def __init__(self, chosen: Hdf5Files, number: int) -> None:
        import h5py

        linked, place = chosen.linked.get(number), chosen.files.locations[number]
        file = None if linked else chosen.files.open(number)
        root = h5py.File(file) if file else open_by_path(chosen.files.paths[number])
        weakref.finalize(self, _close, root, file)
        self.datasets = {name: root[name] for name in chosen.columns}
        self.stored = [
            each
            for name, each in self.datasets.items()
            if name not in chosen.volumes and each.shape
        ]
        if linked:
            self.targets = targets_of(place, self.datasets)
            if self.targets.places.keys() != set(linked.places):
                raise DataError(
                    f"{place} leads to other files than when it was indexed.\n"
                    "Build the loader again."
                )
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


def _joined(parts: list[Any], order: np.ndarray) -> Any:
    if not isinstance(parts[0], list) and len({part.shape[1:] for part in parts}) == 1:
        return np.concatenate(parts)[order]
    rows = [row for part in parts for row in part]
    return [rows[at] for at in order]
