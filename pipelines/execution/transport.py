"""Sends values between processes, large ones through memory that has no name.

Such memory is not limited by the size of /dev/shm, and cannot be left behind by a crash.
"""

import os
import pickle
import socket
import tempfile
from multiprocessing.connection import Connection
from multiprocessing.reduction import recvfds, sendfds
from typing import Any

from pipelines.storage.mappings import map_memory

# Less than a socket holds, so that a worker can send and go on without waiting for the reader.
_LARGE_BYTES = 64 * 1024
_ALIGNMENT = 64


def pack(value: Any) -> list[memoryview]:
    """The pickle, then the large arrays that it refers to."""
    large: list[memoryview] = []

    def in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE_BYTES // 4:
            return True
        large.append(buffer.raw())
        return False

    return [memoryview(pickle.dumps(value, protocol=5, buffer_callback=in_band)), *large]


def send(connection: Connection, parts: list[memoryview]) -> None:
    if sum(map(len, parts)) < _LARGE_BYTES:
        connection.send([bytearray(part) for part in parts])
        return
    with _unnamed_file() as file:
        spans = []
        for part in parts:
            spans.append(slice(file.tell(), file.tell() + len(part)))
            file.write(part)
            file.write(bytes(-len(part) % _ALIGNMENT))
        file.flush()
        connection.send(spans)
        with _as_socket(connection) as channel:
            sendfds(channel, [file.fileno()])


def receive(connection: Connection) -> list[Any]:
    parts: list[Any] = connection.recv()
    if isinstance(parts[0], slice):
        with _as_socket(connection) as channel:
            (descriptor,) = recvfds(channel, 1)
        try:
            memory = map_memory(descriptor, parts[-1].stop)
        finally:
            os.close(descriptor)
        return [memory[span] for span in parts]
    return parts


def unpack(parts: list[Any]) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


def _unnamed_file() -> Any:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("pipelines-batch"), "wb")
    return tempfile.TemporaryFile()


def _as_socket(connection: Connection) -> socket.socket:
    channel = socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM)
    channel.setblocking(True)  # whatever socket.setdefaulttimeout says
    return channel
