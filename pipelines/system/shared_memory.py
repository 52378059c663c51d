"""Memory with no name, which one process fills and another maps.

It is not limited by the size of /dev/shm, and cannot be left behind by a crash.
"""

import os
import socket
import tempfile
from multiprocessing.connection import Connection
from typing import IO

from pipelines.core.protocols import Array
from pipelines.system.address_space import HAS_C_MAPPING, map_file
from pipelines.system.connections import as_socket

# With Python's own mapping, each batch that a user keeps would hold a descriptor.
CAN_SHARE_MEMORY = HAS_C_MAPPING and hasattr(socket, "send_fds")


def new_memory() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("pipelines-batch"), "wb")
    return tempfile.TemporaryFile()


def send_memory(connection: Connection, memory: IO[bytes]) -> None:
    # multiprocessing's sendfds waits on macOS for an answer, which another thread would take.
    with as_socket(connection) as channel:
        socket.send_fds(channel, [b"\0"], [memory.fileno()])


def receive_memory(connection: Connection, size: int) -> Array:
    with as_socket(connection) as channel:
        message, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
    if not message:
        raise EOFError
    if not descriptors:
        raise RuntimeError(
            "A batch cannot be received, since this process has too many open files.\n"
            "Raise the limit with ulimit -n, or pass loader.mode=thread."
        )
    try:
        return map_file(descriptors[0], size, writable=True)
    finally:
        os.close(descriptors[0])
