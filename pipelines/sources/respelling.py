"""Finds a split's files where the data spells the split otherwise, such as `valid` for `val`."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial

from pipelines.core.urls import joined
from pipelines.sources.split_names import spellings_of
from pipelines.storage.store import Store


def located(store: Store, root: str | None, path: str, split: str) -> str:
    """The absolute path of a file or a folder that starts at `root`."""
    place = partial(joined, os.path.expanduser(root or ""))
    path = os.path.expanduser(path)
    found = as_spelled_on_disk(path, split, lambda each: store.kind(store.absolute(place(each))))
    return store.absolute(place(found))


def as_spelled_on_disk(path: str, split: str, exists: Callable[[str], object]) -> str:
    """`path` itself if it exists, or if there is not just one other spelling that does."""
    others = [each for each in spellings_of(split) if each != split]
    candidates = [each for other in others for each in respellings(path, split, other)]
    if not candidates or exists(path):
        return path
    found = list(filter(exists, candidates))
    return found[0] if len(found) == 1 else path


def respellings(path: str, old: str, new: str) -> Iterator[str]:
    """With the last such word replaced, then the last two, since a folder far above may be one."""
    for word in reversed(list(re.finditer(rf"(?<![A-Za-z]){re.escape(old)}(?![A-Za-z])", path))):
        path = path[: word.start()] + new + path[word.end() :]
        yield path
