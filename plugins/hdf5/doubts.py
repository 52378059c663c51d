"""Files whose datasets are probably not the fields of one sample."""

import re
from collections import Counter

from .contents import DatasetFacts

_SPLIT = re.compile(r"(?<![a-z])(train|val|dev|eval|test)(?:ing|id|idation)?(?![a-z])", re.I)
_FEWEST_NUMBERED = 8


def columns_of_one_split(names: list[str]) -> str | None:
    """The YAML that chooses among datasets such as train/x and test/x, if that is what they are."""
    matches = [match for name in names if (match := _SPLIT.search(name))]
    if len({match[1].lower() for match in matches}) < 2:
        return None
    pairs = []
    for match in matches:
        if match[0] == matches[0][0]:
            before, after = match.string[: match.start()], match.string[match.end() :]
            pairs.append(f'"{before}${{split}}{after}": {(before + after).strip("/_-.") or "data"}')
    return f"source.columns: {{{', '.join(pairs[:8])}}}"


def numbered_like_samples(datasets: list[DatasetFacts]) -> list[str]:
    """Such as a dataset for each picture, or a group for each episode. Plain columns are not."""
    names = [each.name for each in datasets if each.axes > 1 or re.search(r"\d/", each.name)]
    kinds = Counter(re.sub(r"\d+", "0", name) for name in names)
    return [name for name in names if kinds[re.sub(r"\d+", "0", name)] >= _FEWEST_NUMBERED]
