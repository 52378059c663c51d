"""Narrows the files of all fields to the samples that are wanted, before they are paired."""

import os
from collections import Counter
from dataclasses import replace

from pipelines.core.errors import ConfigError, DataError, quoted
from pipelines.storage.listing import Listing
from pipelines.storage.pairing import nearest_name, pairing_key, tell_of_unpaired
from pipelines.storage.store import Store
from pipelines.storage.text import utf8_chunks


def with_partners(listings: dict[str, Listing]) -> dict[str, Listing]:
    """The files that have a partner in every field."""
    keys = [dict.fromkeys(map(pairing_key, each.names)) for each in listings.values()]
    whole = [key for key in keys[0] if all(key in each for each in keys)]
    if not whole:  # pairing will show the nearest names
        return listings
    tell_of_unpaired(len(set().union(*keys)) - len(whole))
    return {field: _taken(listing, whole) for field, listing in listings.items()}


def with_ids(
    listings: dict[str, Listing], store: Store, path: str, leaves_out: bool
) -> dict[str, Listing]:
    """The files that the lines of the file `ids` name, in the order of those lines."""
    if store.kind(path) != "file":
        raise ConfigError(
            f"source.ids: {path} matches no file.\nGive one with a sample's name on each line."
        )
    lines = _lines_of(store, path)
    wanted = dict(lines)
    for field, listing in listings.items():
        known = set(map(pairing_key, listing.names))
        absent = [key for key in wanted if key not in known]
        if absent and not (leaves_out and len(absent) < len(wanted)):
            number, text = lines[absent[0]]
            more = f" Nor have {len(absent) - 1:,} more lines." if len(absent) > 1 else ""
            raise DataError(
                f'{path}, line {number}: {quoted(text)} has no file in "{field}".{more} '
                f"{nearest_name(text, listing)}\nA line holds what the wildcards match, and "
                "nothing else. Add the file, or pass source.unpaired=leave_out."
            )
        wanted = {key: line for key, line in wanted.items() if key in known}
    tell_of_unpaired(len(lines) - len(wanted))
    return {field: _taken(listing, list(wanted)) for field, listing in listings.items()}


def _lines_of(store: Store, path: str) -> dict[str, tuple[int, str]]:
    """The number and the text of each line that is not blank, by its key."""
    with store.open(path) as file:
        data = b"".join(utf8_chunks(file, None, path))  # type: ignore[arg-type]
    lines: dict[str, tuple[int, str]] = {}
    for number, line in enumerate(data.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        text = os.fsdecode(line.strip(b" \t\x1a"))
        if text and (earlier := lines.setdefault(pairing_key(text), (number, text)))[0] != number:
            raise DataError(
                f"{path}, line {number} repeats {quoted(text)} of line {earlier[0]}, so its sample "
                "would come twice.\nKeep one of the lines."
            )
    if not lines:
        raise DataError(f"{path} is empty.\nGive source.ids a file with a name on each line.")
    return lines


def _taken(listing: Listing, keys: list[str]) -> Listing:
    rank = {key: at for at, key in enumerate(keys)}
    ranks = [rank.get(pairing_key(name)) for name in listing.names]
    kept = sorted((each, at) for at, each in enumerate(ranks) if each is not None)
    if len(kept) > len(keys):
        shared = Counter(each for each, _ in kept).most_common(1)[0][0]
        first, second, *_ = (listing.paths[at] for each, at in kept if each == shared)
        raise DataError(
            f'{first} and {second} both have the name "{keys[shared]}".\n'
            "Give each field a glob that matches one file of a sample."
        )
    paths, names = ([each[at] for _, at in kept] for each in (listing.paths, listing.names))
    return replace(listing, paths=paths, names=names)
