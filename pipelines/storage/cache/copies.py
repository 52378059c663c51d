"""Readable copies, in the cache, of files that cannot be read where they lie."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from pipelines.core.errors import DataError
from pipelines.core.protocols import Array
from pipelines.storage.cache.folder import entry_path, exclusively, written_whole
from pipelines.storage.file_set import FileSet
from pipelines.storage.store import Store
from pipelines.system.address_space import map_file

MAX_UNPACKED_GB = 1000.0
KEPT_FREE_BYTES = 100 * 10**6

RoomCheck = Callable[[], None]
"""To call after each chunk written. It raises if the copy has grown too large."""


def cached_copy(
    store: Store,
    path: str,
    how: str,
    write: Callable[[IO[bytes], RoomCheck], None],
    max_gb: float,
    cache_dir: Path,
    code: str = "",
) -> str:
    """The copy that `write` makes, made again if it, its original or `code` has changed."""
    copy = entry_path(cache_dir, "copies", "copy", ascii((path, how)).encode())
    receipt = Path(f"{copy}.receipt")

    def signature(path: str | Path) -> str:
        return FileSet(store, [str(path)]).signature

    def receipt_for(original: str) -> bytes:
        return f"{original} {signature(copy)} {code}".rstrip().encode()

    def is_current() -> bool:
        with suppress(OSError, DataError):
            return receipt.read_bytes() == receipt_for(signature(path))
        return False

    def check(out: IO[bytes]) -> None:
        if out.tell() > max_gb * 1e9:
            raise DataError(
                f"{path} unpacks to more than {max_gb:g} GB.\n"
                "If that is right, raise source.max_unpacked_gb."
            )
        if shutil.disk_usage(copy.parent).free < KEPT_FREE_BYTES:
            raise _no_room(path, copy, "the disk is nearly full")

    try:
        if not is_current():
            with exclusively(copy):
                if not is_current():
                    original = signature(path)
                    with written_whole(copy) as out:
                        write(out, lambda: check(out))
                    receipt.write_bytes(receipt_for(original))
    except OSError as error:
        raise _no_room(path, copy, str(error.strerror)) from None
    return str(copy)


class MappedCopies:
    """Copies as read-only bytes by number, each mapped at its first use in a process."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = paths
        self._mapped: dict[int, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedCopies, (self._paths,)

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, number: int) -> Array:
        if number not in self._mapped:
            try:
                with open(self._paths[number], "rb") as file:
                    size = os.fstat(file.fileno()).st_size
                    self._mapped[number] = map_file(file.fileno(), size, writable=False)
            except OSError as error:
                raise DataError(
                    f"The copy {self._paths[number]} cannot be read: {error.strerror}.\n"
                    "Build the loader again, and do not clear the cache while it is in use."
                ) from error
        return self._mapped[number]


def _no_room(path: str, copy: Path, cause: str) -> DataError:
    return DataError(
        f"{path} needs an unpacked copy in {copy.parent}, which failed: {cause}.\n"
        "Set cache_dir to a writable folder with room for it."
    )
