"""Runs a plugin's scan over each file once, and keeps the JSON values that it yields."""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import IO, Any, TypeAlias

import numpy as np

from pipelines.components.code_version import code_version
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, describe
from pipelines.core.progress import bar
from pipelines.core.protocols import Indices
from pipelines.sources.faulty_files import Faults
from pipelines.sources.numbering import Numbering
from pipelines.storage.cache.folder import entry_path
from pipelines.storage.cache.indexes import Index, cached_index, index_in_memory
from pipelines.storage.file_set import FileSet
from pipelines.storage.visiting import THREADS_FOR_REMOTE_FILES, side_by_side

_WHOLE_FILES_AT_A_TIME = 4

Scan: TypeAlias = Callable[[Any], Iterable[Any]]
"""Takes a local path, or an open file."""


class ScannedValues:
    """JSON values by number, in an index: first their text, then where each ends."""

    def __init__(self, index: Index) -> None:
        self._index, self.numbering = index, Numbering(np.array(index.facts))

    def release_files(self) -> None:
        self._index.release_files()

    def at(self, numbers: Indices) -> list[Any]:
        values = self._index.values
        text, edges = values.view(np.uint8).data, values[-self.numbering.size - 1 :]
        spans = zip(edges[numbers].tolist(), edges[numbers + 1].tolist(), strict=True)
        return list(json.loads(b"[" + b",".join(text[a:b] for a, b in spans) + b"]"))


def scan_files(
    files: FileSet,
    readable: FileSet,
    scan: Scan,
    opened: bool,
    context: Context,
    reads_all: bool = False,
) -> ScannedValues:
    """Scans `readable`, which stand in for `files`, unless neither they nor `scan` have changed.

    Remote files are streamed through a scan that `reads_all` of each, and else go side by side.
    """
    streams = opened and reads_all

    def scanned(number: int) -> list[bytes]:
        try:
            if not opened:
                return _encoded(scan(readable.local_path(number)))
            with readable.open(number) as file:
                return _encoded(scan(file))
        except (ConfigError, DataError) as error:
            raise type(error)(f"{files.paths[number]}: {error}") from error
        except Exception as error:
            raise DataError(
                f"{files.paths[number]} cannot be read: {describe(error)}\n"
                "Replace the file, or give a path that leaves it out."
            ) from error

    def build(out: IO[bytes]) -> list[int]:
        faults, count = Faults(name_all=context.skips_bad_samples), len(files)
        lengths, guarded = [], faults.guarded(scanned, [])
        shown = context.progress
        threads = THREADS_FOR_REMOTE_FILES if opened else _WHOLE_FILES_AT_A_TIME
        is_parallel = readable.is_remote and not streams
        each = partial(side_by_side, threads=threads) if is_parallel else map
        with (
            bar("Indexing", unit="files", total=count, shown=shown, any_rank=True) as counter,
            readable.reader.streaming(range(count) if streams else ()),
        ):
            for values in each(guarded, range(count)):
                out.writelines(values)
                lengths.append(np.array([len(value) for value in values], np.int64))
                counter.update()
        faults.raise_any()
        out.write(bytes(-out.tell() % 8))
        out.write(np.cumsum(np.concatenate([np.zeros(1, np.int64), *lengths])).data)
        return [len(each) for each in lengths]

    # Only a plain function can be named: a method or a closure may depend on options.
    is_plain = inspect.isfunction(scan) and not scan.__closure__ and not scan.__defaults__
    code = code_version(scan) if is_plain else None
    if code is None:
        return ScannedValues(index_in_memory(build))
    name = f"{scan.__module__}.{scan.__qualname__}".encode()
    path = entry_path(context.cache_dir, "index", "format", readable.name + name)
    return ScannedValues(
        cached_index(
            path, f"{code} {readable.signature}", build, mapped=True, shared=files.store.shared
        )
    )


def _encoded(values: Iterable[Any]) -> list[bytes]:
    # These would give their keys or their letters.
    if isinstance(values, Mapping | str | bytes) or not np.iterable(values):
        raise ConfigError(
            f"the scan returned {type(values).__name__}.\nYield each value, or return a list."
        )
    return [_ENCODER.encode(value).encode() for value in values]


def _as_json(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray) and value.dtype.char in "?bBhHiIlLqQefdU":
        return value.tolist()
    raise ConfigError(
        f"the scan gave {type(value).__name__}, which JSON cannot hold.\n"
        "Yield numbers, text, lists and dicts."
    )


_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_as_json)
