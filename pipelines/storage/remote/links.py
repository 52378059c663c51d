"""The fetchers of a loader, and which of them a URL goes to."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pipelines.fetcher.clients import is_of_fsspec
from pipelines.fetcher.link import FetcherLink
from pipelines.fetcher.objects import FetcherSettings

T = TypeVar("T")

FIGURES = ("requests", "retries", "bytes_fetched", "cache_hits")


class Links:
    def __init__(self, settings: FetcherSettings) -> None:
        self.settings = settings
        self._links: dict[bool, FetcherLink] = {}
        self._of_scheme: dict[str, FetcherLink] = {}
        self._limit: int | None = None
        self.has_cache = settings.cache_bytes != 0
        self.hits = 0
        """Those that no fetcher knows of."""

    @property
    def in_use(self) -> list[FetcherLink]:
        return list(self._links.values())

    def of(self, url: str) -> FetcherLink:
        scheme = url[: url.index(":")]
        if (link := self._of_scheme.get(scheme)) is None:
            in_process = is_of_fsspec(url)
            link = self._links.setdefault(in_process, FetcherLink(self.settings, in_process))
            self._of_scheme[scheme] = link
        return link

    def grouped(
        self, items: Sequence[T], url_of: Callable[[T], str]
    ) -> dict[FetcherLink, list[int]]:
        """The positions of the items that go to each."""
        groups = defaultdict(list)
        for at, item in enumerate(items):
            groups[self.of(url_of(item))].append(at)
        return groups

    def each(self, name: str, items: list[T], url_of: Callable[[T], str], *more: Any) -> list[Any]:
        """A call that takes a list and gives an answer for each item."""
        answers: list[Any] = [None] * len(items)
        for link, positions in self.grouped(items, url_of).items():
            if len(positions) == len(items):
                return list(link.call(name, items, *more))
            found = link.call(name, [items[at] for at in positions], *more)
            for at, answer in zip(positions, found, strict=True):
                answers[at] = answer
        return answers

    @property
    def cache_limit(self) -> int:
        if self._limit is None:
            self._limit = min((link.call("cache_limit") for link in self.in_use), default=0)
        return self._limit

    def figures(self) -> dict[str, Any]:
        """Since the loader was built. Empty if it has no remote file."""
        if not self._links:
            return {}
        counts = sum((link.counts() for link in self.in_use), Counter(cache_hits=self.hits))
        figures = {name: round(counts[name]) for name in FIGURES}
        return figures | {"store_waiting_seconds": float(counts["store_waiting_seconds"])}

    def raise_any_outage(self) -> None:
        """What was concluded from a failed request may be wrong."""
        for link in self.in_use:
            if link.outage:
                raise link.outage

    def close(self) -> None:
        for link in self.in_use:
            link.close()
