"""Readable copies, in the cache, of files that cannot be read where they lie."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from pipelines.core.errors import DataError
from pipelines.core.protocols import Context
from pipelines.storage.cache.indexes import entry_path, exclusively, written_whole
from pipelines.storage.file_set import Files

MAX_UNPACKED_GB = 1000.0
KEPT_FREE_BYTES = 100 * 10**6

Check = Callable[[], None]
"""To call after each chunk written. It raises if the copy has grown too large."""


def cached_copy(
    path: str, how: str, write: Callable[[IO[bytes], Check], None], max_gb: float, context: Context
) -> str:
    """The copy that `write` makes, made again if it or its original has changed since."""
    copy = entry_path(context.cache_dir, "copies", "copy", ascii((path, how)).encode())
    receipt = Path(f"{copy}.receipt")

    def is_current() -> bool:
        with suppress(OSError, DataError):
            signatures = [Files([each]).signature for each in (path, str(copy))]
            return receipt.read_bytes().split() == [each.encode() for each in signatures]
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
                    original = Files([path]).signature
                    with written_whole(copy) as out:
                        write(out, lambda: check(out))
                    receipt.write_text(f"{original} {Files([str(copy)]).signature}")
    except OSError as error:
        raise _no_room(path, copy, str(error.strerror)) from None
    return str(copy)


def _no_room(path: str, copy: Path, cause: str) -> DataError:
    return DataError(
        f"{path} needs an unpacked copy in {copy.parent}, which failed: {cause}.\n"
        "Set cache_dir to a writable folder with room for it."
    )
