"""Files whose names carry a split: tells when several are taken together, or chooses one."""

import os
import re
from collections.abc import Iterable
from typing import Literal, TypeAlias

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, listed
from pipelines.sources.split_names import SPELLINGS, SPLIT_WORDS, spellings_of
from pipelines.storage.listing import Listing

BySplit: TypeAlias = bool | Literal["no such option"] | None
"""A source's option: true takes the split's files, false all, and null all with a doubt."""


def of_the_split(listing: Listing, context: Context, option: str, by_split: BySplit) -> Listing:
    if by_split is True:
        return _chosen(listing, context, option)
    if by_split is not False:
        doubt_several_splits(listing, context, option, offers_by_split=by_split is None)
    return listing


def doubt_several_splits(
    listing: Listing, context: Context, option: str, offers_by_split: bool = False
) -> None:
    """Each folder or glob is judged alone, since a list of them says that all are meant."""
    for folder, numbers in listing.searches:
        names = [listing.paths[number][len(folder) :] for number in numbers]
        text = "\n".join(names).lower()
        if sum(any(word in text for word in group) for group in SPELLINGS) < 2:
            continue  # the usual case, found far faster than by the pattern
        found = {match[2].lower(): match for match in _matches(names, SPLIT_WORDS) if match}
        if len({spellings_of(word) for word in found}) < 2:
            continue
        example = folder + _glob(found[min(found)], "${split}")
        fix = f'To take one split, write a glob such as {option}: "{example}". To say that all '
        fix += "are meant, list a glob for each."
        if offers_by_split:
            fix = "Set source.by_split: true to take only that split's, or false to take all."
        context.doubt(
            f"{option} takes the files of {listed(sorted(found))} in {folder} together, for the "
            f'split "{context.split}".\n{fix}'
        )


def _chosen(listing: Listing, context: Context, option: str) -> Listing:
    names = [os.path.basename(path) for path in listing.paths]
    for folder, numbers in listing.searches:
        for number in numbers:
            names[number] = listing.paths[number][len(folder) :]
    split = context.split.lower()
    matches = _matches(names, [split, *SPLIT_WORDS])
    found = {match[2].lower() for match in matches if match}
    folders = [os.path.basename(folder.rstrip(os.sep)) for folder, _ in listing.searches]
    if not found and folders and all(_matches(folders, spellings_of(split))):
        return listing  # the split's own folder
    wanted = {split} & found or set(spellings_of(split)) & found
    if len(wanted) != 1:
        fix = f"Set split to one of: {listed(sorted(wanted or found))}."
        raise ConfigError(
            f"source.by_split: {'several' if wanted else 'none'} of the names under {option} "
            f'stand for the split "{context.split}". They are {listed(names, 4)}.\n'
            + (fix if found else "Pass source.by_split=false, and divide them with subset.splits.")
        )
    kept = {at: match for at, match in enumerate(matches) if match and match[2].lower() in wanted}
    for folder, numbers in listing.searches:
        _doubt_several_sets([kept[at] for at in numbers if at in kept], folder, context, option)
    paths, own_names = [listing.paths[at] for at in kept], [listing.names[at] for at in kept]
    return Listing(paths, own_names, listing.passed_over + len(names) - len(kept))


def _doubt_several_sets(
    matches: list[re.Match[str]], folder: str, context: Context, option: str
) -> None:
    """Such as a repository's en/train-* and fr/train-*, or test_matched and test_mismatched."""
    sets = {re.sub(r"\d+", "", "".join(match.groups())): match for match in matches}
    if len(sets) > 1:
        starts = ["".join(match.groups()) for match in sets.values()]
        context.doubt(
            f'{option} has several sets of files for the split "{context.split}" in {folder}, '
            f"and takes them together: {listed(starts)}.\nNarrow it to one, as in {option}: "
            f'"{folder}{_glob(matches[0])}", or list a glob for each.'
        )


def _matches(names: list[str], words: Iterable[str]) -> list[re.Match[str] | None]:
    """What stands before the first of the words in each name, the word, and any `_matched`."""
    either = "|".join(map(re.escape, words))
    pattern = re.compile(
        f"(.*?)(?<![a-z])({either})(?![a-z])((?:_[a-z]+(?![a-z0-9]))*)", re.I | re.S
    )
    return list(map(pattern.match, names))


def _glob(match: re.Match[str], word: str | None = None) -> str:
    """For the files that are named like this one."""
    rest = match.string[match.end() :]
    before = re.sub(r"\d+", "*", match[1])
    suffix = os.path.splitext(match.string)[1] if "." in rest else ""
    if os.sep in rest:
        after = f"{rest.partition(os.sep)[0]}/**/*{suffix}"
    else:
        after = rest if rest == suffix else f"*{suffix}"
    return before + (word or match[2]) + match[3] + after
