"""Lines up the files of several fields."""

from collections import Counter
from typing import Literal

from pipelines.core.errors import DataError, counted
from pipelines.storage.listing import Listing

PairBy = Literal["name", "order"]


def pair_files(listings: dict[str, Listing], pair_by: PairBy) -> dict[str, list[str]]:
    """For each field, its files in the order of their partners in the first field."""
    (lead, first), *others = listings.items()
    paired = {lead: first.paths}
    for field, listing in others:
        if pair_by == "name" and listing.names != first.names:
            paired[field] = _by_name(lead, first, field, listing)
        elif len(listing.paths) == len(first.paths):
            paired[field] = listing.paths
        else:
            longer = max(first.paths, listing.paths, key=len)
            raise DataError(
                f'"{lead}" has {counted(len(first.paths), "file")} and "{field}" has '
                f"{len(listing.paths):,}, so {longer[-1]} has no partner.\n"
                "Add the missing files, or narrow source.fields."
            )
    return paired


def _by_name(lead: str, first: Listing, field: str, listing: Listing) -> list[str]:
    for one, other_field, other in ((first, field, listing), (listing, lead, first)):
        named = set(other.names)
        alone = [path for path, name in zip(one.paths, one.names, strict=True) if name not in named]
        if alone:
            more = f" Nor have {len(alone) - 1:,} more files." if len(alone) > 1 else ""
            raise DataError(
                f'{alone[0]} has no partner in "{other_field}".{more}\n'
                "Files pair on the part that the wildcards match. Add the missing file, or pass "
                "source.pair_by=order if partners are named differently."
            )
        name, count = Counter(one.names).most_common(1)[0]
        if count > 1:
            raise DataError(
                f"{one.paths[one.names.index(name)]} is one of {count} files that pair on the name "
                f'"{name}".\nUse one glob for each field, or pass source.pair_by=order.'
            )
    by_name = dict(zip(listing.names, listing.paths, strict=True))
    return [by_name[name] for name in first.names]
