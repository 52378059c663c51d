"""Sends requests: a limited number at once, again after a failure, and twice if one straggles."""

import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty
from typing import Any, TypeVar

from pipelines.core.urls import is_web, split_origin
from pipelines.fetcher.client_options import ClientOptions
from pipelines.fetcher.clients import client_for
from pipelines.fetcher.clients.client import Client
from pipelines.fetcher.failures import Failed, explained, replaced
from pipelines.fetcher.objects import FetcherSettings, Object
from pipelines.fetcher.threads import Outcomes, Permits, Threads

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
_LEAST_STRAGGLE_SECONDS, _STRAGGLE_FACTOR = 1.0, 4
_SLOWEST_BYTES_A_SECOND = 1e6
_MOST_AT_ONCE_FOR_ONE = 3
_MOST_CLIENTS = 1024
_SILENT_SECONDS = 10.0
_UNREACHABLE_SECONDS = 10.0
_GIVEN_UP_FACTOR, _LEAST_SECONDS_TO_GIVE_UP = 16, 60.0


class Counts:
    """The figures of `stats()`."""

    def __init__(self) -> None:
        self._of_threads: defaultdict[int, Counter[str]] = defaultdict(Counter)
        """Apart, so that adding takes no lock."""
        self._taken, self._lock = Counter[str](), threading.Lock()

    def add(self, **amounts: Any) -> None:
        own = self._of_threads[threading.get_ident()]
        for name, amount in amounts.items():
            own[name] += amount

    def taken(self) -> dict[str, Any]:
        """Those since the last call."""
        with self._lock:
            totals = Counter[str]()
            for own in list(self._of_threads.values()):
                totals.update(dict(own))
            new, self._taken = totals - self._taken, totals
        return dict(new)


class Requests:
    def __init__(self, settings: FetcherSettings, tell: Callable[[str], None]) -> None:
        self.counts, self.threads, self.width = Counts(), Threads(), settings.requests
        self._settings, self._tell = settings, tell
        self._options = ClientOptions(settings.options)
        self._slots = Permits(settings.requests)
        self._clients: dict[str, Client] = {}
        self._lock = threading.Lock()
        self._usual_seconds: dict[int, float] = {}
        """By the order of magnitude of the size."""
        self.signed: dict[str, str] = {}
        """The URLs and origins as they were given, where that was with a secret."""

    def client(self, url: str) -> Client:
        origin = split_origin(url)[0]
        return self._clients.get(origin) or self._new_client(origin, url)

    def _new_client(self, origin: str, url: str) -> Client:
        with self._lock:
            if origin not in self._clients:
                if len(self._clients) >= _MOST_CLIENTS:  # a table may name a host in each row
                    del self._clients[next(iter(self._clients))]
                try:
                    given = self.signed.get(origin, origin)
                    client = client_for(given, self._options.of(origin))
                    client.nonce = self._settings.nonce
                    client.has_answered = self._settings.has_run and not is_web(url)
                    self._clients[origin] = client
                except Failed as failed:
                    raise self._explained(failed, url, origin, None) from None
            return self._clients[origin]

    def download(self, wanted: Object, start: int, stop: int) -> bytes:
        def get(client: Client, url: str) -> bytes:
            try:
                head, data = client.get(url, start, stop)
            except Failed as failed:
                raise replaced(wanted.url) if failed.status == 416 else failed from None
            self.counts.add(bytes_fetched=len(data))
            if head != (wanted.size, wanted.version):
                raise replaced(wanted.url)
            if len(data) != stop - start:
                raise Failed(None, "the answer was cut short")
            return data

        return self.send(wanted.url, get, stop - start)

    def send(self, url: str, request: Callable[[Client, str], T], size: int | None = 0) -> T:
        """`size` is that of the answer. A request with None may take any time, and goes alone."""
        client, began, pause, has_renewed = self.client(url), time.monotonic(), _FIRST_PAUSE, False
        if client.unreachable and began < client.unreachable[0]:
            raise self._explained(client.unreachable[1], url, client.place, None)
        attempt = partial(request, client, self.signed.get(url, url))
        while True:
            try:
                answer = self._attempt(attempt) if size is None else self._first_of(attempt, size)
            except Failed as failure:
                failed = failure
            else:
                client.has_answered = True
                return answer
            waited = time.monotonic() - began
            patience = failed.patience(self._settings.patience, client.has_answered)
            # Credentials that were swapped for others may just be denied.
            renews = failed.is_about_credentials or (failed.status == 403 and not has_renewed)
            if client.has_answered and renews:
                with suppress(Failed):
                    client.renew()
                patience, has_renewed = patience or waited + 1, True
            if waited >= patience:
                is_outage = client.has_answered or failed.status in (429, 503)
                if failed.status is None and not is_outage and is_web(url):
                    client.unreachable = time.monotonic() + _UNREACHABLE_SECONDS, failed
                raise self._explained(failed, url, client.place, waited if is_outage else None)
            if waited > _SILENT_SECONDS:
                self._tell(f"{client.place} is failing ({failed}). Its requests are sent again.")
            self.counts.add(retries=1)
            time.sleep(min(max(failed.retry_after, random.uniform(pause / 2, pause)), patience))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _explained(self, failed: Failed, url: str, place: str, waited: float | None) -> Exception:
        return explained(failed, url, place, waited, self._options.remark(split_origin(url)[0]))

    def _attempt(self, attempt: Callable[[], T]) -> T:
        self._slots.take()
        return self._in_slot(attempt)

    def _in_slot(self, attempt: Callable[[], T]) -> T:
        try:
            self.counts.add(requests=1)
            return attempt()
        finally:
            self._slots.give()

    def _first_of(self, attempt: Callable[[], T], size: int) -> T:
        """The first answer. A failure counts as one, since the stalled request may never end."""
        outcomes: Outcomes[T] = Outcomes()
        self._slots.take()
        sent, first_sent, magnitude = 0, time.monotonic(), size.bit_length() // 2
        while True:
            self.threads.start(partial(self._in_slot, attempt), outcomes)
            sent, began = sent + 1, time.monotonic()
            while True:
                try:
                    result = outcomes.first(timeout=_LEAST_STRAGGLE_SECONDS / 2)
                except Empty:
                    usual = self._usual_seconds.get(magnitude, 0.5 + size / _SLOWEST_BYTES_A_SECOND)
                    limit = max(_LEAST_STRAGGLE_SECONDS, _STRAGGLE_FACTOR * usual)
                    if time.monotonic() - began > max(
                        _LEAST_SECONDS_TO_GIVE_UP, _GIVEN_UP_FACTOR * limit
                    ):
                        raise Failed(None, "timed out") from None
                    if time.monotonic() - first_sent > max(_SILENT_SECONDS, limit):
                        self._tell("Waiting for the store, which is slow to answer.")
                    straggles = time.monotonic() - began > limit and sent < _MOST_AT_ONCE_FOR_ONE
                    if straggles and self._slots.take(timeout=_LEAST_STRAGGLE_SECONDS):
                        self.counts.add(retries=1)
                        break
                    continue
                took = time.monotonic() - began
                usual = self._usual_seconds.get(magnitude, took)
                self._usual_seconds[magnitude] = usual + (took - usual) / 8
                return result
