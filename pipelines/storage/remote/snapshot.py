"""What one machine has seen of its stores, for another that is to read the very same files."""

from typing import Any, NamedTuple

from pipelines.core.errors import DataError
from pipelines.fetcher.objects import ObjectHead
from pipelines.storage.remote.remote_store import RemoteStore

_MOST_FILES_CHECKED = 64


class StoreSnapshot(NamedTuple):
    """The other machine lists nothing, and a file that is added meanwhile does not count."""

    listings: tuple[Any, ...]
    nonce: str
    heads: dict[str, ObjectHead]
    """Of a few files."""

    @classmethod
    def of(cls, store: RemoteStore) -> "StoreSnapshot":
        urls = list(store.some_in_use)
        some = urls[:: 1 + len(urls) // _MOST_FILES_CHECKED]
        heads = {url: head for url in some if (head := store.listings.known_head(url))}
        return cls(store.listings.known(), store.links.settings.nonce, heads)

    def restore(self, store: RemoteStore) -> None:
        """Before the store's first request."""
        store.links.settings = store.links.settings._replace(nonce=self.nonce)
        store.listings.adopt(self.listings)

    def changed_files(self, store: RemoteStore) -> list[str]:
        """It raises if this machine may not read them, which no sample must be blamed for."""
        answers = store.links.each("heads", list(self.heads), str)
        if errors := [each for each in answers if isinstance(each, DataError)]:
            raise errors[0]
        return [url for url, now in zip(self.heads, answers, strict=True) if now != self.heads[url]]
