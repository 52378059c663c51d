"""Serves a `Service` on a socket that only those with its key can use."""

import io
import os
import pickle
import sys
import threading
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import (
    Client,
    Connection,
    Listener,
    answer_challenge,
    deliver_challenge,
)
from typing import Any

from pipelines.core.errors import ConfigError, DataError, describe
from pipelines.fetcher.objects import Address, FetcherSettings
from pipelines.fetcher.service import Service
from pipelines.system.connections import private_address
from pipelines.system.descriptors import allow_most_descriptors


class Server:
    def __init__(self, settings: FetcherSettings, signed: dict[str, str]) -> None:
        self._service, self._is_closed = Service(settings), False
        self._service.sign(signed)
        self._listener = Listener(private_address(), backlog=128)
        self.address = Address(self._listener.address, os.urandom(32))
        threading.Thread(target=self._accept, name="fetcher", daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        with suppress(OSError):
            Client(self.address.place).close()  # which ends the wait in `accept`
        self._service.close()

    def _accept(self) -> None:
        with self._listener:
            while not self._is_closed:
                with suppress(OSError):
                    caller = self._listener.accept()
                    threading.Thread(target=self._serve, args=(caller,), daemon=True).start()

    def _serve(self, caller: Connection) -> None:
        lock = threading.Lock()

        def reply(kind: str, value: Any) -> None:
            message = io.BytesIO()
            _Pickler(message, pickle.HIGHEST_PROTOCOL).dump((kind, value))
            with lock:
                caller.send_bytes(message.getbuffer())

        with caller, suppress(EOFError, OSError, AuthenticationError):
            deliver_challenge(caller, self.address.key)
            answer_challenge(caller, self.address.key)
            while (call := caller.recv()) and not self._is_closed:
                name, arguments, has_progress = call
                if has_progress:
                    arguments = (*arguments, lambda amount: reply("progress", amount))
                try:
                    reply("answer", getattr(self._service, name)(*arguments))
                except (ConfigError, DataError, OSError) as error:
                    reply("error", error)
                except Exception as error:
                    reply("error", DataError(f"The fetcher has failed: {describe(error)}"))


class _Pickler(pickle.Pickler):
    """Keeps the causes of errors, which say whether a file is missing or a store is down."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, DataError) and value.__cause__:
            return type(value), value.args, {"__cause__": value.__cause__}
        return NotImplemented


def main() -> None:
    """Takes its settings on standard input, and ends when that is closed or its parent has gone."""
    parent, (settings, signed) = os.getppid(), pickle.load(sys.stdin.buffer)
    allow_most_descriptors()
    server = Server(settings, signed)
    pickle.dump(server.address, sys.stdout.buffer)
    sys.stdout.flush()
    ended = threading.Event()

    def listen() -> None:
        os.read(sys.stdin.fileno(), 1)
        ended.set()

    threading.Thread(target=listen, daemon=True).start()
    while not ended.wait(0.5) and os.getppid() == parent:  # forked workers hold the pipe open
        pass
    server.close()
    os._exit(0)
