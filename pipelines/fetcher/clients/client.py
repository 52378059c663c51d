"""The requests that a store is sent. Each method makes one attempt, and raises `Failed`."""

from collections.abc import Iterator
from importlib.util import find_spec

from pipelines.core.errors import ConfigError
from pipelines.fetcher.failures import Failed
from pipelines.fetcher.objects import FolderContents, ObjectHead

CONNECT_SECONDS, SILENT_SECONDS = 3, 30
PAGE = 1000


class Client:
    place: str
    """The server, for messages."""
    has_pages = False
    """Whether it can list all the keys under a prefix in order, from any one on."""
    has_ranges = True
    has_answered = False
    nonce = ""
    """The version of an object that the server gives none."""
    unreachable: tuple[float, Failed] | None = None
    """Of a server that has never answered: until when not to wait for it again, and why."""

    def head(self, url: str) -> ObjectHead:
        raise NotImplementedError

    def get(self, url: str, start: int, stop: int) -> tuple[ObjectHead, bytes]:
        """The object as it is now, and its bytes."""
        raise NotImplementedError

    def stream(self, url: str) -> tuple[ObjectHead, Iterator[bytes]]:
        """The whole object, where `get` has raised `NoRanges`."""
        raise NotImplementedError

    def children(self, folder: str) -> FolderContents | None:
        """None if there is no such folder."""
        raise NotImplementedError

    def page(self, folder: str, after: str) -> list[tuple[str, ObjectHead | None]]:
        """The next `PAGE` objects at any depth, by their paths from the folder."""
        raise NotImplementedError

    def put(self, url: str, source: str | bytes) -> None:
        """`source` is the bytes, or the path of a file with them."""
        raise ConfigError(f"{url} cannot be written to.\nSet storage.index_dir to a bucket.")

    def delete(self, url: str) -> None:
        raise NotImplementedError

    def renew(self) -> None:
        """Looks up the credentials again."""


def require(module: str, origin: str, extra: str) -> None:
    if find_spec(module) is None:
        raise ConfigError(f'{origin} needs {module}.\npip install "batch-pipelines[{extra}]"')
