"""The account of the cache's files, which all the fetchers of a machine keep in one database.

It says only what takes room and what to evict. A file's name says what is in it, so a ledger that
is lost or wrong cannot cause a misread.
"""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pipelines.fetcher.objects import LARGEST_REQUEST, LEDGER_NAME

_BUSY_SECONDS = 20.0
_EVICTED_AT_A_TIME = 64
# A file takes whole blocks of the disk, and its rows and its name take room too.
_COST = "((({0}.stop - {0}.start + 4095) / 4096) * 4096 + 1024)"
_TABLES = (
    """CREATE TABLE entries (
        name TEXT PRIMARY KEY, object TEXT, start INT, stop INT, draft TEXT,
        owner INT, used REAL, holders INT
    ) WITHOUT ROWID""",
    "CREATE INDEX by_place ON entries (object, start)",
    "CREATE INDEX by_use ON entries (holders, owner, used)",
    "CREATE TABLE holds (name TEXT, holder TEXT, PRIMARY KEY (name, holder)) WITHOUT ROWID",
    """CREATE TRIGGER held AFTER INSERT ON holds
        BEGIN UPDATE entries SET holders = holders + 1 WHERE name = new.name; END""",
    """CREATE TRIGGER released AFTER DELETE ON holds
        BEGIN UPDATE entries SET holders = holders - 1 WHERE name = old.name; END""",
    "CREATE TABLE boots (id TEXT PRIMARY KEY)",
    "CREATE TABLE total (bytes INT)",
    "INSERT INTO total VALUES (131072)",
    f"""CREATE TRIGGER added AFTER INSERT ON entries
        BEGIN UPDATE total SET bytes = bytes + {_COST.format("new")}; END""",
    f"""CREATE TRIGGER removed AFTER DELETE ON entries
        BEGIN UPDATE total SET bytes = bytes - {_COST.format("old")}; END""",
)
_ENTRIES = "SELECT name, start, stop, draft FROM entries WHERE "


class CacheEntry(NamedTuple):
    """A file with a range of an object. It is written as `draft`, and then renamed."""

    name: str
    start: int
    stop: int
    draft: str


def cost_of(length: int) -> int:
    return -(-length // 4096) * 4096 + 1024


class Ledger:
    """For one thread at a time, within `transaction`."""

    def __init__(self, folder: Path, owner: int, holder: str) -> None:
        self._folder, self._owner, self._holder = folder, owner, holder
        self._path = str(folder / LEDGER_NAME)
        self._database: sqlite3.Connection | None = None
        self._identity = 0

    @contextmanager
    def transaction(self) -> Iterator[bool]:
        """Gives whether the ledger had to be opened: at first, or after the cache was cleared."""
        try:
            is_opened = self._database is None or self._identity != _identity_of(self._path)
            if is_opened:
                self._open()
            self._run("BEGIN IMMEDIATE")
            if is_opened and not self._run("SELECT 1 FROM sqlite_master").fetchone():
                self._create()
            yield is_opened
            self._run("COMMIT")
        except BaseException as error:
            self.close()
            if type(error) is sqlite3.DatabaseError:  # it is damaged, as by a power cut
                Path(self._path).unlink(missing_ok=True)
            raise

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def _open(self) -> None:
        self.close()
        self._folder.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(
            self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._identity = _identity_of(self._path)
        # A write-ahead log would be faster, but is unsafe where machines share the folder.
        for pragma in ("auto_vacuum = FULL", "journal_mode = TRUNCATE", "synchronous = OFF"):
            self._run(f"PRAGMA {pragma}")

    def _create(self) -> None:
        for path in self._folder.iterdir():  # of a ledger that is gone
            if not path.name.startswith(LEDGER_NAME):
                with suppress(OSError):
                    path.unlink()
        for statement in _TABLES:
            self._run(statement)

    def _run(self, statement: str, *values: Any) -> sqlite3.Cursor:
        assert self._database is not None
        return self._database.execute(statement, values)

    def _entries(self, condition: str, *values: Any) -> list[CacheEntry]:
        return list(map(CacheEntry._make, self._run(_ENTRIES + condition, *values)))

    @property
    def total(self) -> int:
        return int(self._run("SELECT bytes FROM total").fetchone()[0])

    def overlapping(self, key: str, start: int, stop: int) -> list[CacheEntry]:
        """In order of their starts. Only a whole object is longer than a request."""
        near = "object = ? AND start BETWEEN ? AND ? AND stop > ? ORDER BY start"
        earliest = start - LARGEST_REQUEST
        whole = self._entries(near, key, 0, 0, start) if earliest > 0 else []
        return whole + self._entries(near, key, earliest, stop - 1, start)

    def add(self, key: str, entry: CacheEntry) -> None:
        values = entry.name, key, *entry[1:], self._owner, time.time()
        self._run("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, 0)", *values)

    def remove(self, entry: CacheEntry) -> None:
        self._run("DELETE FROM entries WHERE name = ?", entry.name)
        self._run("DELETE FROM holds WHERE name = ?", entry.name)

    def hold(self, name: str) -> None:
        self._run("INSERT OR IGNORE INTO holds VALUES (?, ?)", name, self._holder)

    def release(self, name: str) -> None:
        self._run("DELETE FROM holds WHERE name = ? AND holder = ?", name, self._holder)
        values = self._owner, time.time(), name
        self._run("UPDATE entries SET owner = ?, used = ? WHERE name = ?", *values)

    def holders(self) -> list[str]:
        return [holder for (holder,) in self._run("SELECT DISTINCT holder FROM holds")]

    def release_all_of(self, holder: str) -> None:
        self._run("DELETE FROM holds WHERE holder = ?", holder)

    def needed_last(self) -> list[CacheEntry]:
        """Some entries that nobody holds, of those that the plan needs last.

        First go those of other data, the oldest first. An epoch reads each sample once, so next go
        those that this pass has used, and only then those that it has yet to come to. Of each, the
        one used last will be needed last, or in a shuffled order is as good as any.
        """
        few = f"LIMIT {_EVICTED_AT_A_TIME}"
        for side in "<>":
            others = f"holders = 0 AND owner {side} ? ORDER BY owner, used {few}"
            if found := self._entries(others, self._owner):
                return found
        return self._entries(f"holders = 0 AND owner = ? ORDER BY used DESC {few}", self._owner)

    def is_new_boot(self, boot: str) -> bool:
        return bool(self._run("INSERT OR IGNORE INTO boots VALUES (?)", boot).rowcount)

    def used_last(self, seconds: float) -> tuple[float, list[CacheEntry]]:
        """The time so long before the last use of the cache, and the entries used since."""
        since = (self._run("SELECT max(used) FROM entries").fetchone()[0] or 0.0) - seconds
        return since, self._entries("used >= ?", since)


def _identity_of(path: str) -> int:
    try:
        return os.stat(path).st_ino
    except OSError:
        return -1
