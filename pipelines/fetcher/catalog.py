"""Finds out which objects there are, and their sizes and versions."""

import time
from collections.abc import Callable
from functools import partial

from pipelines.core.errors import DataError
from pipelines.fetcher.clients.client import PAGE
from pipelines.fetcher.failures import answer_or_error, is_missing
from pipelines.fetcher.objects import FolderContents, ObjectHead
from pipelines.fetcher.requests import Requests

_MOST_HEADS_KEPT = 200_000
_MOST_FOLDERS_APART = 2048

Progress = Callable[[int], None]
"""Takes the number of files that have just been found."""
Tree = dict[str, FolderContents]
"""By the URLs of folders. Each is complete, and one that does not exist is absent."""


class Catalog:
    def __init__(self, requests: Requests) -> None:
        self._requests = requests
        self._heads: dict[str, ObjectHead] = {}

    def head(self, url: str) -> ObjectHead:
        """As it was first seen, so that all workers read one version."""
        if (head := self._heads.get(url)) is None:
            head = self._requests.send(url, lambda client, url: client.head(url))
            head = self.remember(url, head)
        return head

    def remember(self, url: str, head: ObjectHead) -> ObjectHead:
        if len(self._heads) >= _MOST_HEADS_KEPT:
            self._heads = {}
        return self._heads.setdefault(url, head)

    def heads(self, urls: list[str]) -> list[ObjectHead | DataError]:
        head_or_error = partial(answer_or_error, self.head)
        unknown = [url for url in urls if url not in self._heads]
        began = time.monotonic()
        answers = self._requests.threads.each(head_or_error, unknown, self._requests.width)
        if unknown:
            self._requests.counts.add(store_waiting_seconds=time.monotonic() - began)
        asked = dict(zip(unknown, answers, strict=True))
        return [asked.get(url) or head_or_error(url) for url in urls]

    def is_folder(self, url: str) -> bool:
        if self._requests.client(url).has_pages:
            return bool(self._page(url, ""))
        return self._children(url) is not None

    def trees(self, folders: list[str], deep: bool, most: float, progress: Progress) -> Tree:
        """Of these folders, and of those in them that come cheap. `deep` says that all will be
        needed. A folder with more than about `most` files may be left out."""
        look = partial(self._tree, deep=deep, most=most, progress=progress)
        trees = self._requests.threads.each(look, folders, self._requests.width)
        return {url: contents for tree in trees for url, contents in tree.items()}

    def starting_with(self, folder: str, start: str, progress: Progress) -> FolderContents | None:
        """The files whose names begin so. None if the store cannot list only those."""
        if not self._requests.client(folder).has_pages:
            return None
        # Just before the first such key.
        after = start[:-1] + (chr(ord(start[-1]) - 1) + "~") * (start[-1] > "0")
        found = self._flat(
            folder,
            self._page(folder, after),
            progress,
            lambda last: last > start and not last.startswith(start),
        )
        wanted = {path: head for path, head in found.items() if path.startswith(start)}
        return self._as_tree(folder, wanted).get(folder, FolderContents({}, []))

    def _tree(self, folder: str, deep: bool, most: float, progress: Progress) -> Tree:
        """One listing of all keys takes the fewest requests, but they go one after another."""
        if not self._requests.client(folder).has_pages:
            contents = self._children(folder)
            progress(len(contents.files) if contents else 0)
            return {} if contents is None else {folder: contents}
        pages, is_cut = 0, False

        def is_enough(last: str) -> bool:
            nonlocal pages, is_cut
            pages += 1
            is_cut = "/" in last or pages * PAGE > most
            return is_cut

        found = self._flat(folder, first := self._page(folder, ""), progress, is_enough)
        if not is_cut:
            return self._as_tree(folder, found)
        progress(-len(found))
        if pages * PAGE > most or (contents := self._children(folder)) is None:
            return {}
        if deep and len(contents.folders) > _MOST_FOLDERS_APART:
            return self._as_tree(folder, self._flat(folder, first, progress, lambda last: False))
        progress(len(contents.files))
        return {folder: contents}

    def _flat(
        self,
        folder: str,
        page: list[tuple[str, ObjectHead | None]],
        progress: Progress,
        is_enough: Callable[[str], bool],
    ) -> dict[str, ObjectHead | None]:
        """The keys from this page on, until the last one of a page `is_enough`."""
        found = dict(page)
        progress(len(page))
        while len(page) >= PAGE and not is_enough(page[-1][0]):
            # The marker of a folder comes without its "/", and would sort before its place.
            filled = (path for path, head in reversed(page) if head and head.size)
            found.update(page := self._page(folder, next(filled, page[-1][0])))
            progress(len(page))
        return found

    def _as_tree(self, top: str, found: dict[str, ObjectHead | None]) -> Tree:
        tree: Tree = {top: FolderContents({}, [])} if found or top.count("/") == 2 else {}

        def contents_of(folder: str) -> FolderContents:
            if folder not in tree:
                above, _, name = folder.rpartition("/")
                contents_of(above).folders.append(name)
                tree[folder] = FolderContents({}, [])
            return tree[folder]

        for path, head in found.items():
            if path:
                folder, _, name = f"{top}/{path}".rpartition("/")
                contents_of(folder).files[name] = head
        # Consoles make a folder as an empty object "name/", which is listed as "name".
        empty = [f"{top}/{path}" for path, head in found.items() if path and head and not head.size]
        doubted = [url for url in empty if url not in tree and "." not in url.rpartition("/")[2]]
        answers = zip(doubted, self.heads(doubted), strict=True)
        gone = {url for url, head in answers if isinstance(head, DataError) and is_missing(head)}
        for url in empty:
            if url in tree or url in gone:
                folder, _, name = url.rpartition("/")
                del tree[folder].files[name]
                contents_of(url)
        return tree

    def _page(self, folder: str, after: str) -> list[tuple[str, ObjectHead | None]]:
        return self._requests.send(folder, lambda client, url: client.page(url, after), 200 * PAGE)

    def _children(self, folder: str) -> FolderContents | None:
        return self._requests.send(folder, lambda client, url: client.children(url), None)
