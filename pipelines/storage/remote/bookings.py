"""Tells the fetchers what a pass will read, and when it is done with that."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

from pipelines.fetcher.objects import Range
from pipelines.storage.remote.ranges import LargePieces
from pipelines.storage.remote.remote_bytes import new_ticket, url_of
from pipelines.storage.remote.remote_reader import RemoteReader
from pipelines.storage.remote.wanted import Wanted

if TYPE_CHECKING:
    from pipelines.storage.routing import RoutingStore

_LEAST_AHEAD_BYTES, _MOST_AHEAD_BYTES = 4 << 20, 128 << 20
# What is fetched ahead takes the place of what a later step would have found in the cache.
_SHARE_AHEAD = 1 / 8
# With no cache, this and the largest blocks of all lanes have to fit the fetcher's memory.
_AHEAD_IN_MEMORY_BYTES = 48 << 20
_USABLE_SHARE = 0.95
_ASSUMED_FILE_BYTES = 256 << 10


class Booking(NamedTuple):
    ticket: Hashable
    bytes: int
    requests: int


def fits(store: "RoutingStore", spread: Wanted) -> bool:
    return 0 < spread.data_bytes <= _USABLE_SHARE * store.links.cache_limit


def bytes_to_fetch_ahead(store: "RoutingStore") -> int:
    share = int(store.links.cache_limit * _SHARE_AHEAD) or _AHEAD_IN_MEMORY_BYTES
    return min(max(share, _LEAST_AHEAD_BYTES), _MOST_AHEAD_BYTES)


class Bookings:
    """`spread` is what a few from all over the data's `samples` need.

    If the data fits the cache and this machine `takes_all` of it, it is fetched in large pieces,
    which stay booked for the whole pass.
    """

    def __init__(
        self, store: "RoutingStore", spread: Wanted, samples: int, takes_all: bool
    ) -> None:
        self._remote, self._links, self.data_bytes = store.remote, store.links, spread.data_bytes
        self.budget = bytes_to_fetch_ahead(store)
        self._tickets: set[Hashable] = {lasting := new_ticket()}
        self._lasting, self._needs_more = lasting, bool(spread.urls or spread.read_in_part)
        """Whether some samples lie outside the large pieces."""
        self._sample_bytes = spread.data_bytes / samples
        self._booked: dict[Range, Hashable] = {}
        """The last ticket of each range that is not in a large piece."""
        self._ranges_of: dict[Hashable, list[Range]] = {}
        self._pieces: dict[RemoteReader, LargePieces] = {}
        if fits(store, spread):
            for link in self._links.in_use:
                link.call("join_pieces")
            if takes_all:
                readers = spread.ranges().keys() - spread.read_in_part
                self._pieces = {each: LargePieces(each.remote_sizes) for each in readers}

    @property
    def has_booked_all(self) -> bool:
        pieces = self._pieces.values()
        return bool(pieces) and not self._needs_more and all(each.are_all_given for each in pieces)

    def book(self, wanted: Wanted, samples: int) -> Booking:
        lasting: list[Range] = []
        unknown = self._remote.listings.look_up(wanted.urls, asks=False)
        passing = self._remote.whole_ranges(wanted.urls)
        self._needs_more |= bool(wanted.urls or wanted.read_in_part)
        for reader, table in wanted.ranges().items():
            if reader in self._pieces:
                lasting += reader.ranges(self._pieces[reader].new_under(table).tolist())
            else:
                passing += reader.ranges(table.tolist())
        if not (lasting or passing or unknown):
            self._links.hits += samples * (wanted.has_local_copies or bool(wanted.data_bytes))
        self._tickets.add(ticket := new_ticket())
        self._want(self._lasting, lasting, [], 0 if passing or unknown else samples)
        self._want(ticket, passing, unknown, samples)
        new = lasting + [each for each in passing if each not in self._booked]
        self._booked.update(dict.fromkeys(passing, ticket))
        self._ranges_of[ticket] = passing
        size = sum(stop - start for _, start, stop in new) + len(unknown) * _ASSUMED_FILE_BYTES
        if wanted.read_in_part:  # each block of a row group names all of it, and has its share
            size = max(size, int(samples * self._sample_bytes))
        return Booking(ticket, size, len(new) + len(unknown))

    def book_all_again(self, spread: Wanted) -> None:
        """For data that was in the cache or on its way, and is not all there once that is done."""
        if all(link.call("is_done", self._lasting) for link in self._links.in_use):
            self._release([self._lasting])
            self._lasting = new_ticket()
            self._tickets.add(self._lasting)
            for reader in spread.ranges().keys() - spread.read_in_part:
                pieces = LargePieces(reader.remote_sizes).all()
                self._want(self._lasting, reader.ranges(pieces.tolist()), [], 0)

    def _want(self, ticket: Hashable, ranges: list[Range], urls: list[str], samples: int) -> None:
        of_ranges, of_urls = self._links.grouped(ranges, url_of), self._links.grouped(urls, str)
        for link in (links := of_ranges.keys() | of_urls.keys()):
            own = [ranges[at] for at in of_ranges[link]], [urls[at] for at in of_urls[link]]
            link.call("want", ticket, *own, samples / len(links), ticket == self._lasting)

    def release(self, bookings: list[Booking]) -> None:
        self._release([booking.ticket for booking in bookings])

    def close(self) -> None:
        self._release(list(self._tickets))

    def _release(self, tickets: list[Hashable]) -> None:
        self._tickets.difference_update(tickets)
        for ticket in tickets:
            for each in self._ranges_of.pop(ticket, ()):
                if self._booked.get(each) == ticket:
                    del self._booked[each]
        for link in self._links.in_use:
            link.call_if_running("release", tickets)
