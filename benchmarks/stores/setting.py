"""SeaweedFS behind the tests' proxy, and trials that each run in a process of their own."""

import multiprocessing
import os
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.harness import Bench, Trial, log
from tests.support.proxy import Proxy
from tests.support.servers import VARIABLES, Bucket, s3_server

BUCKET = "benchmarks"


def apart(function: Callable[[], Any]) -> Any:
    """In a forked child, since one contender's client may not survive another's fork."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    if not (child := os.fork()):
        inherited = set(multiprocessing.active_children())
        try:
            sender.send(function())
        except BaseException:
            traceback.print_exc()
        for worker in set(multiprocessing.active_children()) - inherited:
            worker.kill()
        os._exit(0)
    sender.close()
    try:
        return receiver.recv()
    finally:
        os.waitpid(child, 0)


@dataclass(frozen=True)
class Setting:
    bench: Bench
    port: int
    """The server's own, without the proxy."""

    @property
    def cache(self) -> Path:
        return self.bench.scratch / "store-cache"

    def uploaded(self, folder: Path, files: Iterable[tuple[str, bytes]] | None = None) -> str:
        """The URL of a folder's copy. `files` take the place of those that it holds."""
        marker = self.bench.scratch / "server" / f"{folder.name}.uploaded"

        def upload() -> None:
            from obstore.store import S3Store

            endpoint = f"http://127.0.0.1:{self.port}"
            store = S3Store(BUCKET, prefix=folder.name, endpoint=endpoint, client_options=_HTTP)
            paths = (path for path in folder.rglob("[!.]*") if path.is_file())
            named = iter(files or ((p.relative_to(folder).as_posix(), p) for p in paths))
            with ThreadPoolExecutor(8) as pool:
                while some := list(islice(named, 16)):
                    list(pool.map(lambda each: store.put(*each, use_multipart=False), some))

        if not marker.exists():
            log(f"uploading {folder.name}")
            apart(upload)
            marker.touch()
        return f"s3://{BUCKET}/{folder.name}"

    def ours(self, *arguments: str) -> Any:
        return self.bench.loader(*arguments, f"cache_dir={self.cache}")

    def cold(self, measure: Callable[[], Any]) -> Any:
        shutil.rmtree(self.cache, ignore_errors=True)
        self.cache.mkdir()
        return apart(measure)

    def first_epoch(self, batches: Callable[[], Iterable[Any]], size: Any, samples: int) -> Trial:
        """From nothing in any cache to the last batch, the start included."""

        def measure() -> float:
            started = time.perf_counter()
            delivered = sum(map(size, batches()))
            rate = samples / (time.perf_counter() - started)
            assert delivered == samples, f"{delivered} samples in place of {samples}"
            return rate

        return lambda: self.cold(measure)


_HTTP = {"allow_http": True}


@contextmanager
def serving(bench: Bench) -> Iterator[Setting]:
    if not shutil.which("weed"):
        sys.exit("These benchmarks need SeaweedFS: put its program `weed` on the PATH.")
    (folder := bench.scratch / "server").mkdir(parents=True, exist_ok=True)
    with s3_server(folder) as port:
        if not (folder / "bucket.made").exists():
            Bucket(port, BUCKET).put("first", bytes(1 << 20))
            (folder / "bucket.made").touch()
        receiver, sender = multiprocessing.Pipe(duplex=False)
        proxy = multiprocessing.Process(target=_proxy, args=(port, sender), daemon=True)
        proxy.start()
        url = receiver.recv()
        os.environ.update(VARIABLES, AWS_ENDPOINT_URL=url, S3_ENDPOINT_URL=url, AWS_ALLOW_HTTP="1")
        yield Setting(bench, port)


def _proxy(port: int, sender: Any) -> None:
    proxy = Proxy(port)
    sender.send(proxy.url)
    while True:
        time.sleep(1)
        proxy.taken()
