"""Row groups of remote files, each decoded when a batch first needs it, into the bounded cache."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

import filelock
import numpy as np

from pipelines.core.errors import ConfigError
from pipelines.core.protocols import Array, Indices
from pipelines.core.urls import is_url
from pipelines.fetcher.objects import LEDGER_NAME, GroupWish, InFile
from pipelines.storage.remote.links import Links
from pipelines.storage.versions import FileVersions
from pipelines.storage.visiting import thread_pool
from pipelines.system.address_space import map_file

_GROUPS_AT_A_TIME = 4
_MOST_MAPPED_PIECES = 8192
_SECONDS_FOR_ANOTHER = 60.0

_Pieces = dict[int, Any]
"""Of one row group, by their numbers in it."""


@dataclass
class _Mapped:
    name: str
    pieces: _Pieces = field(default_factory=dict)
    used: int = 0


class DecodedGroups:
    """`numbers` has the file of each row group, and `counts` how many pieces `make` yields for it.

    `how` names the decoding. `parse` turns the bytes of a piece into what `get` gives.
    """

    def __init__(
        self,
        links: Links,
        files: FileVersions,
        how: str,
        numbers: Indices,
        counts: Indices,
        make: Callable[[int], Iterable[Any]],
        parse: Callable[[Array], Any],
    ) -> None:
        self._files, self._how, self._make, self._parse = files, how, make, parse
        self._numbers, self._counts, self._firsts = numbers, counts, np.cumsum(counts) - counts
        paths = (files.paths[number] for number in range(len(files.paths)))
        self._link = links.of(next(filter(is_url, paths)))
        self._folder = links.settings.folder
        self._mapped: dict[int, _Mapped] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_mapped": {}}

    def release_files(self) -> None:
        self._mapped = {}

    def get(self, pieces: Indices) -> dict[int, Any]:
        """`pieces` has one for each sample of a batch. They are numbered on from group to group."""
        distinct = np.unique(pieces)
        groups = self._firsts.searchsorted(distinct, "right") - 1
        places = list(zip(groups.tolist(), (distinct - self._firsts[groups]).tolist(), strict=True))
        wanted: dict[int, list[int]] = defaultdict(list)
        for group, number in places:
            wanted[group].append(number)
        found = self._leased(wanted, len(pieces)) if wanted else {}
        # Workers lack the same groups, so each first makes those that no other is making.
        for patience in (0.0, _SECONDS_FOR_ANOTHER):
            if lacking := [group for group in wanted if group not in found]:
                found |= self._made({group: wanted[group] for group in lacking}, patience)
        return dict(zip(distinct.tolist(), (found[g][n] for g, n in places), strict=True))

    def _leased(self, wanted: dict[int, list[int]], samples: int) -> dict[int, _Pieces]:
        """The groups that the cache has."""
        known, found = self._mapped, {}
        own = [known.get(group) or _Mapped(self._name_of(group)) for group in wanted]
        wishes = [
            GroupWish(
                each.name, self._counts.item(group), [n for n in numbers if n not in each.pieces]
            )
            for each, (group, numbers) in zip(own, wanted.items(), strict=True)
        ]
        leased = self._link.call("lease", wishes, samples)
        # A mapped file keeps its room on the disk after it has been evicted.
        kept = {
            group: each
            for group, each in self._mapped.items()
            if abs(leased.now - each.used) <= leased.term and group not in wanted
        }
        for group, each, wish, places in zip(wanted, own, wishes, leased.places, strict=True):
            if places is not None:
                with suppress(FileNotFoundError):  # it has just been cleared
                    each.pieces.update(zip(wish.unmapped, map(self._map, places), strict=True))
                    each.used, kept[group], found[group] = leased.now, each, each.pieces
        is_many = sum(len(each.pieces) for each in kept.values()) > _MOST_MAPPED_PIECES
        self._mapped = {} if is_many else kept
        return found

    def _map(self, place: InFile) -> Any:
        with open(place.path, "rb", buffering=0) as file:
            return self._parse(map_file(file.fileno(), place.length, writable=False))

    def _made(self, wanted: dict[int, list[int]], patience: float) -> dict[int, _Pieces]:
        """With no patience, those that another is making are left out."""

        def make(group: int) -> dict[int, _Pieces]:
            name, own = self._name_of(group), {group: wanted[group]}
            with ExitStack() as stack:
                lock = filelock.FileLock(self._folder / f"{LEDGER_NAME}.making.{name[:2]}.lock")
                try:
                    stack.enter_context(lock.acquire(timeout=patience))
                except filelock.Timeout:
                    if not patience:
                        return {}
                except (OSError, NotImplementedError):  # only time is lost without a lock
                    pass
                return self._leased(own, 0) or {group: self._decoded(group, name, wanted[group])}

        with thread_pool(_GROUPS_AT_A_TIME) as pool:
            return {group: each for made in pool.map(make, wanted) for group, each in made.items()}

    def _decoded(self, group: int, name: str, wanted: list[int]) -> _Pieces:
        pieces, count = {}, 0
        for chunk in self._make(group):
            self._link.call("keep_piece", name, count, data := bytes(chunk))
            if count in wanted:
                pieces[count] = self._parse(np.frombuffer(data, np.uint8))
            count += 1
        if count != self._counts[group]:
            raise ConfigError(
                f"Row group {group} was made in {count} pieces, and not {self._counts[group]}.\n"
                "Give Files.decoded_groups the number of pieces that `make` yields."
            )
        return pieces

    def _name_of(self, group: int) -> str:
        """The same among any other files."""
        number = self._numbers.item(group)
        within = group - int(self._numbers.searchsorted(number))
        size, version, revision, _ = self._files.stat(number)
        facts = self._files.paths[number], size, version, revision, self._how, within
        return hashlib.blake2b(ascii(facts).encode(), digest_size=16).hexdigest()
