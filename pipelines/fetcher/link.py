"""A loader's end of the line to its fetcher, which it starts at the first call."""

import os
import pickle
import subprocess
import sys
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any

from pipelines.core.errors import DataError, Outage, is_outage
from pipelines.fetcher.objects import Address, FetcherSettings

# The package's own __init__ would import all the other layers.
_PROGRAM = """
import pickle, sys, types
sys.path[:], package = pickle.load(sys.stdin.buffer)
sys.modules["pipelines"] = types.ModuleType("pipelines")
sys.modules["pipelines"].__path__ = [package]
from pipelines.fetcher.server import main
main()
"""
# glibc would map each large buffer anew, and the page faults cost more than the copying.
_MEMORY_REUSE = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "MALLOC_ARENA_MAX": "1",
}
_ATTEMPTS = 3
_SECONDS_TO_END = 5.0
_this_thread = threading.local()


def seconds_in_calls() -> float:
    """How long this thread has waited for fetchers so far."""
    return getattr(_this_thread, "seconds", 0.0)


@dataclass
class _OfProcess:
    """What a forked child must not share with its parent."""

    lock: threading.RLock = field(default_factory=threading.RLock)
    idle: list[Connection] = field(default_factory=list)
    stop: Callable[[], Any] | None = None
    """If this process has started the fetcher."""


class FetcherLink:
    """Workers that are forked or sent a copy use the same fetcher, or else start their own.

    One that runs `in_process` sees the file systems that the user has registered with fsspec.
    """

    def __init__(self, settings: FetcherSettings, in_process: bool) -> None:
        self._settings, self._in_process = settings, in_process
        self._address: Address | None = None
        self._processes: dict[int, _OfProcess] = {}
        self._signed: dict[str, str] = {}
        self._counts = Counter[str]()
        self.outage: DataError | None = None
        """The last one, which a caller may have taken for a missing file."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_processes": {}, "outage": None}

    @property
    def _own(self) -> _OfProcess:
        return self._processes.get(os.getpid()) or self._processes.setdefault(
            os.getpid(), _OfProcess()
        )

    def call(self, name: str, *arguments: Any, progress: Callable[[int], Any] | None = None) -> Any:
        """A method of `Service`. If the fetcher has died, a new one is asked."""
        for _ in range(_ATTEMPTS):
            address = self.start()
            try:
                kind, value = self._exchange(address, (name, arguments, bool(progress)), progress)
            except (EOFError, OSError, AuthenticationError):
                with self._own.lock:
                    if self._address is None:  # the loader was closed meanwhile
                        break
                    if self._address == address:
                        self._end()
                        self.start()
                continue
            if kind == "answer":
                return value
            self.outage = value if is_outage(value) else self.outage
            raise value
        raise DataError(
            "The process that fetches remote files has ended.\nCheck that memory suffices."
        ) from Outage()

    def call_if_running(self, name: str, *arguments: Any) -> Any:
        with suppress(EOFError, OSError, AuthenticationError):
            if self._address:
                return self._exchange(self._address, (name, arguments, False), None)[1]
        return None

    def _exchange(self, address: Address, call: Any, progress: Any) -> tuple[str, Any]:
        began = time.perf_counter()
        try:
            connection = self._own.idle.pop()
        except IndexError:
            connection = Client(address.place, authkey=address.key)
        try:
            connection.send_bytes(pickle.dumps(call, pickle.HIGHEST_PROTOCOL))
            while (reply := connection.recv())[0] == "progress":
                progress(reply[1])
        except BaseException:
            connection.close()
            raise
        _this_thread.seconds = seconds_in_calls() + time.perf_counter() - began
        if self._address == address:
            self._own.idle.append(connection)
        return reply[0], reply[1]

    def sign(self, bare: str, signed: str) -> None:
        """Has requests for `bare` sent to `signed`."""
        if self._signed.get(bare) != signed:
            self._signed[bare] = signed
            self.call_if_running("sign", {bare: signed})

    def counts(self) -> Counter[str]:
        self._counts.update(self.call_if_running("counts") or {})
        return self._counts

    def start(self) -> Address:
        if address := self._address:
            return address
        with (own := self._own).lock:
            if self._address is None:
                start = _start_here if self._in_process else _start_process
                address, stop = start(self._settings, self._signed)
                own.stop = weakref.finalize(self, _in_process_only, os.getpid(), stop)
                self._address, self._settings = address, self._settings._replace(has_run=True)
            return self._address

    def close(self) -> None:
        with self._own.lock:
            self.counts()
            self._end()

    def _end(self) -> None:
        own, self._address = self._own, None
        while own.idle:
            own.idle.pop().close()
        if own.stop:
            own.stop()
        own.stop = None


def _start_here(settings: FetcherSettings, signed: dict[str, str]) -> tuple[Address, Any]:
    from pipelines.fetcher.server import Server

    server = Server(settings, signed)
    return server.address, server.close


def _start_process(settings: FetcherSettings, signed: dict[str, str]) -> tuple[Address, Any]:
    """In a session of its own, so that Ctrl-C is left to the loader."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM, "pipelines-fetcher"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        env=_MEMORY_REUSE | dict(os.environ),
    )
    assert process.stdin
    assert process.stdout
    try:
        with process.stdout:
            pickle.dump((sys.path, str(Path(__file__).parents[1])), process.stdin)
            pickle.dump((settings, signed), process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout), partial(_stop, process)
    except BaseException as error:
        _stop(process)
        if isinstance(error, EOFError | OSError):
            message = "The process that fetches remote files did not start.\nSee its error above."
            raise DataError(message) from Outage()
        raise


def _stop(process: "subprocess.Popen[bytes]") -> None:
    assert process.stdin
    with suppress(OSError), process.stdin:
        process.stdin.write(b"\n")
    try:
        process.wait(_SECONDS_TO_END)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _in_process_only(owner: int, stop: Callable[[], Any]) -> None:
    if owner == os.getpid():
        stop()
