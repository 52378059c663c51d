"""Lines up the files of several fields."""

from collections import Counter
from dataclasses import replace
from typing import Literal, TypeAlias

from pipelines.core.errors import DataError, counted
from pipelines.storage.listing import Listing

PairBy: TypeAlias = Literal["name", "order"]


def pair_files(listings: dict[str, Listing], pair_by: PairBy) -> dict[str, Listing]:
    """For each field, its files in the order of their partners in the first field."""
    (lead, first), *others = listings.items()
    paired = {lead: first}
    for field, listing in others:
        if pair_by == "name" and listing.names != first.names:
            _require_partners(first, listing, field)
            _require_partners(listing, first, lead)
            path_of = dict(zip(listing.names, listing.paths, strict=True))
            paths = [path_of[name] for name in first.names]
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


def _require_partners(own: Listing, other: Listing, other_field: str) -> None:
    known = set(other.names)
    alone = [number for number, name in enumerate(own.names) if name not in known]
    if alone:
        path = own.paths[alone[0]]
        more = f" Nor have {len(alone) - 1:,} more files." if len(alone) > 1 else ""
        by_order = ""
        if len(own.paths) == len(other.paths):
            by_order = f" Then {path} would pair with {other.paths[alone[0]]}."
        raise DataError(
            f'{path} has no partner in "{other_field}".{more}\n'
            "Files pair on the part that the wildcards match. Add the missing file, or pass "
            f"source.pair_by=order if partners are named differently.{by_order}"
        )
    name, count = Counter(own.names).most_common(1)[0]
    if count > 1:
        raise DataError(
            f"{own.paths[own.names.index(name)]} is one of {count} files that pair on the name "
            f'"{name}".\nUse one glob for each field, or pass source.pair_by=order.'
        )
