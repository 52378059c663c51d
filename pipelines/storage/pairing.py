"""Lines up the files of several fields."""

from bisect import bisect
from collections import Counter
from dataclasses import replace
from difflib import get_close_matches
from typing import Literal, TypeAlias

from pipelines.core.errors import DataError, counted
from pipelines.core.progress import notice
from pipelines.storage.listing import Listing

PairBy: TypeAlias = Literal["name", "order"]

_NAMES_COMPARED = 200


def pair_files(
    listings: dict[str, Listing], pair_by: PairBy, other_fix: str = ""
) -> dict[str, Listing]:
    """For each field, its files in the order of their partners in the first field."""
    (lead, first), *others = listings.items()
    paired = {lead: first}
    for field, listing in others:
        if pair_by == "name" and listing.names != first.names:
            _require_partners(first, listing, field, other_fix)
            _require_partners(listing, first, lead, other_fix)
            path_of = _paths_by_key(listing)
            paths = [path_of[pairing_key(name)] for name in first.names]
            paired[field] = replace(listing, paths=paths, names=first.names)
        elif len(listing.paths) == len(first.paths):
            paired[field] = listing
        else:
            longer = max(first.paths, listing.paths, key=len)
            raise DataError(
                f'"{lead}" has {counted(len(first.paths), "file")} and "{field}" has '
                f"{len(listing.paths):,}, so {longer[-1]} has no partner.\n"
                "Add the missing files, or narrow source.fields."
            )
    return paired


def pairing_key(name: str) -> str:
    """The same for `a/1.png` whether a folder, `**/*.png` or `*/*.png` has matched it."""
    return name.replace("/ ", " ").replace("/", " ")


def nearest_name(name: str, listing: Listing) -> str:
    """A sentence. Only neighbours in sorted order are compared, as there may be millions."""
    key, by_key = pairing_key(name), _paths_by_key(listing)
    keys = sorted(by_key)
    at = bisect(keys, key)
    near = keys[max(0, at - _NAMES_COMPARED) : at + _NAMES_COMPARED]
    (nearest,) = get_close_matches(key, near, n=1, cutoff=0)
    return f'The nearest is {by_key[nearest]}, whose name is "{nearest}" against "{key}".'


def _paths_by_key(listing: Listing) -> dict[str, str]:
    return dict(zip(map(pairing_key, listing.names), listing.paths, strict=True))


def _require_partners(own: Listing, other: Listing, other_field: str, other_fix: str) -> None:
    known = set(map(pairing_key, other.names))
    alone = [number for number, name in enumerate(own.names) if pairing_key(name) not in known]
    if alone:
        path = own.paths[alone[0]]
        more = f" Nor have {len(alone) - 1:,} more files." if len(alone) > 1 else ""
        by_order = ""
        if len(own.paths) == len(other.paths):
            by_order = (
                ", or pass source.pair_by=order if partners are named differently. Then "
                f"{path} would pair with {other.paths[alone[0]]}"
            )
        raise DataError(
            f'{path} has no partner in "{other_field}".{more} '
            f"{nearest_name(own.names[alone[0]], other)}\n"
            f"Files pair on the part that the wildcards match. Add the missing file{by_order}."
            f"{other_fix}"
        )
    keys = list(map(pairing_key, own.names))
    name, count = Counter(keys).most_common(1)[0]
    if count > 1:
        raise DataError(
            f"{own.paths[keys.index(name)]} is one of {count} files that pair on the name "
            f'"{name}".\nUse one glob for each field, or pass source.pair_by=order.'
        )


def tell_of_unpaired(count: int) -> None:
    if count:
        notice(f"source.unpaired leaves out {counted(count, 'sample')} for want of a file.")
