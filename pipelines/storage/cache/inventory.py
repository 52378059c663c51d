"""What the cache folder holds. The folder may be the user's, so only our own names count."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from pipelines.fetcher.objects import LEDGER_NAME
from pipelines.storage.cache.copies import receipt_of
from pipelines.storage.settings import REMOTE_SECTION
from pipelines.system import usage

SECTIONS = {
    "index": "row offsets, headers, lengths",
    "copies": "unpacked files, code sent to actors",
    "steps": "cache steps, rows of long samples",
    "samples": "the presets' sample data",
    REMOTE_SECTION: "bytes fetched from stores",
}
_ENTRY = re.compile(r"[\w-]+-[0-9a-f]{24}(\.[0-9a-f]{16})?(\.partial)?")
_REMOTE_ENTRY = re.compile(r"[0-9a-f]{32}-\d+-\d+[\w.]*|[0-9a-f]{12}\.\d+\.partial")


def entries(folder: Path, section: str) -> list[Path]:
    if section == REMOTE_SECTION:
        return [path for path in (folder / section).glob("*") if _REMOTE_ENTRY.fullmatch(path.name)]
    return [path for path in sorted((folder / section).glob("*")) if _ENTRY.fullmatch(path.name)]


def bookkeeping(folder: Path, section: str) -> list[Path]:
    """What is to go with all the entries."""
    return [folder / section / LEDGER_NAME] if section == REMOTE_SECTION else []


def disk_bytes(entry: Path) -> int:
    with suppress(FileNotFoundError):  # a run has just evicted it
        return sum(usage.disk_bytes(path.lstat()) for path in (entry, *entry.rglob("*")))
    return 0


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
