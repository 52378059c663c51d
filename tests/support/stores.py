"""Fixtures for remote files."""

import os
import secrets
from contextlib import closing
from pathlib import Path

import pytest

import pipelines
from pipelines.storage.routing import RoutingStore
from pipelines.storage.settings import StorageSettings
from tests.support.proxy import Proxy
from tests.support.servers import VARIABLES, Bucket, s3_server


class S3(Proxy):
    """The proxy, with a prefix of the bucket that is this test's own."""

    def __init__(self, port, bucket):
        super().__init__(port)
        self.bucket, self.prefix = bucket, secrets.token_hex(4)
        self.root = f"s3://{bucket.name}/{self.prefix}"

    def upload(self, folder="."):
        """Gives the URL that stands for the folder."""
        return self.bucket.upload(Path(folder), self.prefix)

    def put(self, key, data):
        self.bucket.put(f"{self.prefix}/{key}", data)

    def data_taken(self):
        """The sizes of the answers with data since the last call."""
        return [request.sent for request in self.taken() if request.is_for_data]


@pytest.fixture(scope="session")
def s3_backend(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as port:
        yield port, Bucket(port, "tests")


@pytest.fixture
def s3(s3_backend, cache, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with closing(S3(*s3_backend)) as proxy:
        for name, value in {**VARIABLES, "AWS_ENDPOINT_URL": proxy.url}.items():
            monkeypatch.setenv(name, value)
        yield proxy


def new_store():
    return RoutingStore(StorageSettings(), Path("cache").absolute(), "", progress=False)


def remote(source, storage=None, sharding=None, decode=None, subset=None, **options):
    """A quiet, inline loader."""
    loader = {"workers": 0, "progress": False, **options}
    sections = {"storage": storage, "sharding": sharding, "decode": decode, "subset": subset}
    return pipelines.build({"source": source, "loader": loader, **sections})


def cached_bytes(cache):
    """By the larger of two measures, since a file takes whole blocks."""
    total = 0
    for path in (cache / "remote").glob("*"):
        try:
            status = path.stat()
        except FileNotFoundError:
            continue
        total += max(status.st_size, getattr(status, "st_blocks", 0) * 512)
    return total
