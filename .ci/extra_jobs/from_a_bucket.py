"""What the jobs of the three clouds share. All answer HEAD and a ranged GET alike."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pipelines

TABLE = b"n\n1\n2\n3\n"


class OneObject(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer(200, TABLE)

    def do_GET(self):
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        self.answer(206, TABLE[first : last + 1], f"bytes {first}-{last}/{len(TABLE)}")
        self.wfile.write(TABLE[first : last + 1])

    def answer(self, status, body, span=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", self.date_time_string(0))
        if span:
            self.send_header("Content-Range", span)
        self.end_headers()


def read_table(scheme, **options):
    server = ThreadingHTTPServer(("127.0.0.1", 0), OneObject)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    options["endpoint"] = f"http://127.0.0.1:{server.server_port}"
    source = {"type": "csv", "path": f"{scheme}://bucket/a.csv"}
    config = {"source": source, "storage": {"options": options}, "loader": {"progress": False}}
    with pipelines.build(config) as loader:
        rows = [batch["n"] for batch in loader]
    assert rows == [["1", "2", "3"]], rows
