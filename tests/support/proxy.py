"""A proxy on loopback before a real server. It adds latency, counts, and injects faults."""

import re
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qs, unquote, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    head: str
    sent: int = 0
    """The bytes of the answer's body."""

    @property
    def is_for_data(self):
        return self.method == "GET" and "list-type" not in self.query

    @property
    def key_id(self):
        found = re.search(r"Credential=(\w+)/", self.head)
        return found and found[1]


def refusal(status, code="", headers=""):
    """A fault for `Proxy.fault` to give, as are "cut", "drop" and "stall"."""
    body = f"<Error><Code>{code}</Code></Error>"
    return f"HTTP/1.1 {status} No\r\n{headers}Content-Length: {len(body)}\r\n\r\n", body


class Proxy:
    def __init__(self, upstream_port, latency=0.03):
        self.upstream, self.latency, self.requests = ("127.0.0.1", upstream_port), latency, []
        self.fault = lambda request: None
        self.most_at_once = self._at_once = 0
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def taken(self):
        """The requests since the last call."""
        requests, self.requests = self.requests, []
        return requests

    def close(self):
        self._closed.set()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        server = None
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with client, client.makefile("rb") as incoming, suppress(OSError):
            while not self._closed.is_set() and (head := _read_head(incoming)):
                method, target, _ = head.split(" ", 2)
                url = urlsplit(target)
                request = Request(method, unquote(url.path), parse_qs(url.query), head)
                if "expect: 100-continue" in head.lower():
                    client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
                body = incoming.read(_length(head) or 0)
                self.requests.append(request)
                self._delay()
                fault = self.fault(request)
                if fault == "stall":
                    self._closed.wait(60)
                if fault in ("stall", "drop"):
                    break
                if isinstance(fault, tuple):
                    client.sendall((fault[0] + fault[1] * (method != "HEAD")).encode())
                    continue
                server = server or _Upstream(self.upstream)
                if not server.relay(request, body, client, is_cut=fault == "cut"):
                    break
            client.shutdown(socket.SHUT_RDWR)  # a forked worker may hold the socket too
        if server:
            server.close()

    def _delay(self):
        with self._lock:
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        time.sleep(self.latency)
        with self._lock:
            self._at_once -= 1


class _Upstream:
    def __init__(self, address):
        self._socket = socket.create_connection(address)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._answers, self._buffer = self._socket.makefile("rb"), memoryview(bytearray(1 << 18))

    def close(self):
        self._answers.close()
        self._socket.close()

    def relay(self, request, body, client, is_cut):
        """Whether the connections can go on."""
        self._socket.sendall(request.head.encode("latin-1") + body)
        while (head := self._read()).startswith("HTTP/1.1 100"):
            pass
        client.sendall(head.encode("latin-1"))
        length, lower = _length(head), head.lower()
        if request.method == "HEAD" or head[9:12] in ("204", "304"):
            pass
        elif "transfer-encoding: chunked" in lower:
            while size := int(line := self._answers.readline(), 16):
                request.sent += size
                client.sendall(line + self._answers.read(size + 2))
            client.sendall(line + self._answers.readline())
        else:
            left = 1 << 62 if length is None else length // 2 if is_cut else length
            while left and (more := self._answers.readinto1(self._buffer[:left])):
                request.sent, left = request.sent + more, left - more
                client.sendall(self._buffer[:more])
            if length is None:
                return False
        return not (is_cut or "connection: close" in lower or lower.startswith("http/1.0"))

    def _read(self):
        if not (head := _read_head(self._answers)):
            raise ConnectionError
        return head


def _read_head(file):
    lines = []
    while line := file.readline():
        lines.append(line)
        if line == b"\r\n":
            return b"".join(lines).decode("latin-1")
    return ""


def _length(head):
    found = re.search(r"\r\ncontent-length: *(\d+)", head, re.IGNORECASE)
    return found and int(found[1])
