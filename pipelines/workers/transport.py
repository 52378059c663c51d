"""Sends values from a worker process, large ones through memory that has no name.

Such memory is not limited by the size of /dev/shm, and cannot be left behind by a crash. New
pages cost several times the copy into them, so memory is used again once its batch is gone.
"""

import os
import pickle
import socket
import tempfile
import weakref
from collections import deque
from itertools import count
from multiprocessing.connection import Connection
from multiprocessing.reduction import recvfds, sendfds
from typing import IO, Any

from pipelines.system.address_space import map_memory

# Less than a socket holds, so that a worker can send and go on without waiting for the reader.
_LARGE_BYTES = 64 * 1024
_ALIGNMENT = 64
_MOST_REMEMBERED = 8


def pack(value: Any) -> list[memoryview]:
    """The pickle, then the large arrays that it refers to."""
    large: list[memoryview] = []

    def in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE_BYTES // 4:
            return True
        large.append(buffer.raw())
        return False

    return [memoryview(pickle.dumps(value, protocol=5, buffer_callback=in_band)), *large]


def unpack(parts: list[Any]) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


class Sender:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._loans = count()
        self._lent: dict[int, IO[bytes]] = {}
        self.returned: deque[int] = deque()
        """The loans that the receiver has finished with."""

    def send(self, parts: list[memoryview]) -> None:
        if sum(map(len, parts)) < _LARGE_BYTES:
            self._connection.send((None, [bytearray(part) for part in parts]))
            return
        file, spans = self._memory(), []
        for part in parts:
            spans.append(slice(file.tell(), file.tell() + len(part)))
            file.write(part)
            file.write(bytes(-len(part) % _ALIGNMENT))
        file.truncate()
        loan = next(self._loans)
        self._lent[loan] = file
        self._connection.send((loan, spans))
        with _as_socket(self._connection) as channel:
            sendfds(channel, [file.fileno()])

    def _memory(self) -> IO[bytes]:
        while self.returned:
            if file := self._lent.pop(self.returned.popleft(), None):
                file.seek(0)
                return file
        if len(self._lent) >= _MOST_REMEMBERED:  # the receiver keeps its batches
            self._lent.pop(min(self._lent)).close()
        if hasattr(os, "memfd_create"):
            return open(os.memfd_create("pipelines-batch"), "wb")
        return tempfile.TemporaryFile()


class Receiver:
    forks = 0

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._finished: deque[int] = deque()

    def receive(self) -> list[Any]:
        loan, parts = self._connection.recv()
        if loan is None:
            return list(parts)
        with _as_socket(self._connection) as channel:
            (descriptor,) = recvfds(channel, 1)
        try:
            memory = map_memory(descriptor, parts[-1].stop)
        finally:
            os.close(descriptor)
        weakref.finalize(memory, _finish, self._finished, loan, Receiver.forks).atexit = False
        return [memory[span] for span in parts]

    def finished_loans(self) -> list[int]:
        """Those whose last view has gone since the last call."""
        return [self._finished.popleft() for _ in range(len(self._finished))]


def _finish(finished: deque[int], loan: int, forks_before: int) -> None:
    if Receiver.forks == forks_before:  # or a child may still be looking at the batch
        finished.append(loan)


def _count_fork() -> None:
    Receiver.forks += 1


os.register_at_fork(before=_count_fork)


def _as_socket(connection: Connection) -> socket.socket:
    channel = socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM)
    channel.setblocking(True)  # whatever socket.setdefaulttimeout says
    return channel
