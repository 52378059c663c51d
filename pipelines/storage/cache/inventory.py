"""What the cache folder holds. The folder may be the user's, so only our own names count."""

import re
import shutil
from pathlib import Path

from pipelines.storage.cache.copies import receipt_of
from pipelines.system import usage

SECTIONS = {
    "index": "row offsets, headers, lengths",
    "copies": "unpacked files",
    "steps": "samples stored by cache steps",
    "samples": "the presets' sample data",
}
_ENTRY = re.compile(r"[\w-]+-[0-9a-f]{24}(\.[0-9a-f]{16})?(\.partial)?")


def entries(folder: Path, section: str) -> list[Path]:
    return [path for path in sorted((folder / section).glob("*")) if _ENTRY.fullmatch(path.name)]


def disk_bytes(entry: Path) -> int:
    return sum(usage.disk_bytes(path.lstat()) for path in (entry, *entry.rglob("*")))


def remove(entry: Path) -> None:
    """Its lock file stays, since another process may be holding that."""
    if entry.is_dir():
        doomed = entry.with_suffix(".partial")  # or a kill would leave half a data set in use
        if doomed != entry:
            shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree(entry.rename(doomed) if entry.exists() else doomed)
    else:
        entry.unlink(missing_ok=True)
        receipt_of(entry).unlink(missing_ok=True)
