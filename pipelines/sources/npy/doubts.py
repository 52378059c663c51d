"""What the `npy` source has to guess, and the options that settle it."""

import os
import re
from contextlib import suppress

from pipelines.core.context import Context
from pipelines.core.errors import DataError, listed
from pipelines.sources.npy.arrays import Arrays
from pipelines.sources.split_names import is_split, spellings_of
from pipelines.storage import store_for
from pipelines.storage.listing import Listing, visible_entries
from pipelines.storage.store import Entry

_INPUTS = {"x", "data", "image", "images", "feature", "features", "input", "inputs"}
LABEL_WORDS = {"y", "label", "labels", "target", "targets", "mask", "masks"}
_MOST_FILES_LOOKED_AT = 1000
_SMALLEST_PICTURE = 16


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", name.lower())


def doubt_labels_among(listing: Listing, context: Context) -> None:
    """Such as a folder of x.npy and y.npy, whose rows would follow one another in one field."""
    step = (len(listing.paths) // _MOST_FILES_LOOKED_AT) | 1  # odd, for names that alternate
    labels, others = list[str](), list[str]()
    for path, name in zip(listing.paths[::step], listing.names[::step], strict=True):
        words = set(_words(name))
        is_tile = words >= {"x", "y"}
        (labels if words & LABEL_WORDS and not is_tile else others).append(path)
    if labels and others:
        context.doubt(
            f"source.path takes {labels[0]} for more rows of the same field as {others[0]}.\n"
            f"If they belong together, write {_as_fields(others[0], labels[0])} in its place. "
            "To say that they are one field, write source.fields: {data: PATH}."
        )


def doubt_labels_beside(path: str, context: Context) -> None:
    """Such as y_train.npy beside x_train.npy."""
    folder, name = os.path.split(path)
    own = _words(name)
    if LABEL_WORDS & set(own):
        return
    rest = [word for word in own if word not in _INPUTS]
    beside: list[Entry] = []
    with suppress(DataError):  # the folder need not be one that can be listed
        beside += visible_entries(store_for(context), folder)
    for entry in beside:
        words = _words(entry.name)
        if LABEL_WORDS & set(words) and [word for word in words if word not in LABEL_WORDS] == rest:
            other = os.path.join(folder, entry.name)
            context.doubt(
                f"{other} looks like the labels of {name}, and is not read.\nTo read it, write "
                f"{_as_fields(path, other)} in place of source.path. To go without, leave `label` "
                "out of that."
            )
            return


def _as_fields(data: str, labels: str) -> str:
    def pattern(path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.join(folder, re.sub(r"\d+", "*", name))

    return f'source.fields: {{data: "{pattern(data)}", label: "{pattern(labels)}"}}'


def doubt_pictures(arrays: Arrays, context: Context) -> None:
    """Files of height x width x channels, whose lines of pixels would be the samples."""
    shape = arrays.row_shape
    is_line = len(shape) == 2 and shape[0] >= _SMALLEST_PICTURE and shape[1] in (3, 4)
    if is_line and len(arrays.rows) > 1 and arrays.dtype == "uint8":
        context.doubt(
            f"{arrays.names[0]} looks like one image, but each of its {arrays.rows[0]:,} rows is "
            "a sample.\nSet source.unit=file, or source.unit=row if that is meant."
        )


def members_of_one_split(members: list[str]) -> str | None:
    """The YAML that chooses among arrays such as x_train and x_test, if that is what they are."""
    found = {member: next(filter(is_split, _words(member)), None) for member in members}
    if len({spellings_of(word) for word in found.values() if word}) < 2:
        return None
    first = next(filter(None, found.values()))
    pairs = (
        (
            re.sub(first, "${split}", member, count=1, flags=re.I),
            re.sub(first, "", member, count=1, flags=re.I).strip("_-./") or "data",
        )
        for member, word in found.items()
        if word == first
    )
    return f"""source.members: {{{listed(f'"{old}": {new}' for old, new in pairs)}}}"""
