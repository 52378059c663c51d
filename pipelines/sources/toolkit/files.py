"""The files of a format: listed, indexed once, and read by spans."""

import hashlib
import inspect
import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from pipelines.core.errors import ConfigError, DataError, describe
from pipelines.core.progress import bar
from pipelines.core.protocols import Context, Sample
from pipelines.sources.faulty_files import Faults
from pipelines.sources.toolkit.lines import Lines, PipedLines
from pipelines.sources.toolkit.records import Entries, Records
from pipelines.storage import file_set as stored
from pipelines.storage.cache.copies import MAX_UNPACKED_GB, Check, cached_copy
from pipelines.storage.cache.indexes import cached_index, entry_path, index_in_memory
from pipelines.storage.listing import list_files
from pipelines.storage.pipes import Pipe, is_pipe
from pipelines.storage.text import compressed_or_not, unpacked

Scan = Callable[[str], Iterable[Any]]

_COPIES_AT_A_TIME = 4


class Files:
    """The files that `path` names, in natural order. In a folder, those with one of `suffixes`.

    `option` is the key that `path` came from, for messages.
    """

    def __init__(
        self,
        context: Context,
        path: str | list[str],
        suffixes: Iterable[str] = ("",),
        *,
        root: str | None = None,
        option: str = "source.path",
        max_unpacked_gb: float = MAX_UNPACKED_GB,
    ) -> None:
        self._context, self._max_gb = context, max_unpacked_gb
        self._pipe = str(path) if is_pipe(path) and root is None else None
        self.paths: list[str] = []
        self.names: list[str] = []
        """For each file, the part of its path that the wildcards matched."""
        self._passed_over = 0
        if self._pipe is None:
            kinds = compressed_or_not((suffixes,) if isinstance(suffixes, str) else tuple(suffixes))
            listing = list_files(path, kinds, option=option, root=root, progress=context.progress)
            self.paths, self.names = listing.paths, listing.names
            self._passed_over = listing.passed_over
        self._stored = stored.Files(self.paths)

    @property
    def facts(self) -> dict[str, Any]:
        """For the summary."""
        return {
            "files": len(self.paths),
            "bytes": int(self._stored.sizes.sum()),
            "files passed over": self._passed_over,
        }

    def fingerprint(self) -> str:
        """Names the contents, wherever they lie."""
        return self._stored.fingerprint()

    def lines(
        self,
        parse: Callable[[str], Sample],
        *,
        encoding: str | None = None,
        skip_blank: bool = False,
    ) -> Any:
        """A source with a sample for each line, or a stream if the path is a pipe."""
        if self._pipe:
            return PipedLines(Pipe(self._pipe, encoding), parse, skip_blank)
        arguments = encoding, skip_blank, self._max_gb, self._context
        return Lines(self._stored, parse, self.facts, *arguments)

    def records(self, scan: Scan, parse: Callable[[bytes, Any], Sample]) -> Any:
        """A source with a sample for each `(start, stop, note)` that `scan(path)` yields.

        `parse(data, note)` gets the bytes from start to stop. A note is any JSON value.
        """
        self._require_files()
        readable = unpacked(self._stored, self._max_gb, self._context)
        entries = self._entries(readable, scan)
        return Records(self._stored, readable, entries, parse, self.facts)

    def index(self, scan: Scan) -> list[list[Any]]:
        """For each file, the JSON values that `scan(path)` yields."""
        self._require_files()
        entries = self._entries(self._stored, scan)
        values = iter(entries.at(np.arange(entries.numbering.size)))
        return [[next(values) for _ in range(size)] for size in entries.numbering.file_sizes]

    def copies(self, name: str, make: Callable[[str], Iterable[bytes]]) -> list[str]:
        """For each file, the path of one in the cache with the bytes that `make(path)` yields."""

        def copy(path: str) -> str:
            def write(out: IO[bytes], check: Check) -> None:
                for chunk in make(path):
                    out.write(chunk)
                    check()

            made = cached_copy(path, name, write, self._max_gb, self._context)
            counter.update()
            return made

        total, shown = len(self.paths), self._context.progress
        pool = ThreadPoolExecutor(_COPIES_AT_A_TIME)
        try:
            with bar("Unpacking", unit="files", total=total, shown=shown) as counter:
                return list(pool.map(copy, self.paths))
        finally:
            pool.shutdown(cancel_futures=True)

    def _require_files(self) -> None:
        if self._pipe:
            raise ConfigError("This format cannot be read from a pipe.\nSave it to a file first.")

    def _entries(self, files: stored.Files, scan: Scan) -> Entries:
        """Scans again when the files, or the file that defines `scan`, have changed."""

        def encoded(number: int) -> list[bytes]:
            try:
                values = scan(files.paths[number])
                return [json.dumps(value, separators=(",", ":")).encode() for value in values]
            except (ConfigError, DataError) as error:
                raise type(error)(f"{self.paths[number]}: {error}") from error
            except Exception as error:
                raise DataError(
                    f"{self.paths[number]} cannot be read: {describe(error)}\n"
                    "Replace the file, or give a path that leaves it out."
                ) from error

        def build(out: IO[bytes]) -> Any:
            faults = Faults(name_all=self._context.skips_bad_samples)
            numbers, shown = range(len(files)), self._context.progress
            with bar("Indexing", unit="files", total=len(files), shown=shown, any_rank=True) as b:
                counts = Entries.write(out, map(faults.guarded(encoded, []), numbers), b.update)
            faults.raise_any()
            return counts

        name, code = _identity(scan)
        if code is None:
            return Entries(index_in_memory(build))
        path = entry_path(self._context.cache_dir, "index", "format", files.paths.buffer + name)
        return Entries(cached_index(path, f"{code} {files.signature}", build))


def _identity(scan: Scan) -> tuple[bytes, str | None]:
    """Only a plain function can be named: a method or a closure may depend on options."""
    if inspect.isfunction(scan) and not scan.__closure__ and not scan.__defaults__:
        with suppress(OSError):  # code typed into a notebook has no file
            code = hashlib.sha256(Path(inspect.getfile(scan)).read_bytes()).hexdigest()
            return f"{scan.__module__}.{scan.__qualname__}".encode(), code
    return b"", None
