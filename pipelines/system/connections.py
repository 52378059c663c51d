"""The sockets behind multiprocessing's connections, where they are sockets."""

import secrets
import socket
import struct
import sys
from multiprocessing.connection import Connection


def limit_waits(connection: Connection, seconds: float) -> None:
    """A send or a receive that makes no progress for so long raises `BlockingIOError`."""
    if hasattr(socket, "AF_UNIX") and isinstance(connection, Connection):
        limit = struct.pack("ll", *divmod(max(1, int(min(seconds, 1e8) * 1e6)), 10**6))
        with as_socket(connection) as channel:
            for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
                channel.setsockopt(socket.SOL_SOCKET, option, limit)


def as_socket(connection: Connection) -> socket.socket:
    channel = socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM)
    channel.setblocking(True)  # whatever socket.setdefaulttimeout says
    return channel


def private_address() -> str | None:
    """For a listener. On Linux it has no file, which a kill would leave behind."""
    return f"\0pipelines-{secrets.token_hex(16)}" if sys.platform == "linux" else None
