"""Many columns in one name: a pattern such as `pixel*`, or a range such as `pixel0..pixel783`."""

import fnmatch
import re
from collections.abc import Sequence


def names_matching(pattern: str, names: Sequence[str]) -> list[str]:
    """In the order of `names`. One that is spelled like the pattern is the only match.

    Letter case counts, unless nothing would match.
    """
    if pattern in names:
        return [pattern]
    first, _, last = pattern.partition("..")
    if first in names and last in names:
        return list(names[names.index(first) : names.index(last) + 1])
    exact, loose = (re.compile(fnmatch.translate(pattern), flags) for flags in (0, re.IGNORECASE))
    return list(filter(exact.match, names)) or list(filter(loose.match, names))
