"""Tells when the suffixes have made a doubtful choice among a folder's files."""

import os
import re
from collections import Counter

from pipelines.core.context import Context
from pipelines.storage.listing import Listing

_DIGITS = re.compile(r"\d+")
_COMPRESSED = re.compile(r"\.(?:gz|bz2|xz|zstd?)$", re.IGNORECASE)


def doubt_choice_of_files(listing: Listing, context: Context, option: str) -> None:
    _doubt_copies(listing, context, option)
    _doubt_shards_passed_over(listing, context, option)


def _doubt_copies(listing: Listing, context: Context, option: str) -> None:
    """Such as a.csv beside a.csv.gz, or a.json beside a.jsonl."""
    for _, numbers in listing.folders:
        paths = listing.paths[numbers.start : numbers.stop]
        if len({path.rpartition(".")[2] for path in paths}) < 2:
            continue
        stems = [os.path.splitext(_COMPRESSED.sub("", path))[0] for path in paths]
        ((stem, count),) = Counter(stems).most_common(1)
        if count > 1:
            first, second, *_ = (paths[at] for at, each in enumerate(stems) if each == stem)
            context.doubt(
                f"{option} takes both {first} and {os.path.basename(second)}, which may hold the "
                f'same samples.\nWrite a glob for the kind that is meant, such as "*'
                f'{first[len(stem) :]}", or list one for each.'
            )


def _doubt_shards_passed_over(listing: Listing, context: Context, option: str) -> None:
    """Such as part-3.txt or part-3.csv.tmp among part-1.csv and part-2.csv."""
    numbered = [path for path in listing.other_kinds if _DIGITS.search(os.path.basename(path))]
    if not numbered:
        return
    taken = set(map(_stem, listing.paths))
    strangers = [path for path in numbered if _stem(path) not in taken]
    series = {_DIGITS.sub("0", stem) for stem in taken} if strangers else set()
    if odd := next((path for path in strangers if _DIGITS.sub("0", _stem(path)) in series), None):
        context.doubt(
            f"{option} passes over {odd} for its suffix, though it is numbered like the files "
            "that are read.\nWrite a glob that says which files are meant."
        )


def _stem(path: str) -> str:
    """Up to the first dot of the file's name that no digit follows."""
    folder, _, name = path.rpartition(os.sep)
    return folder + os.sep + re.split(r"\.(?!\d)", name, maxsplit=1)[0]
