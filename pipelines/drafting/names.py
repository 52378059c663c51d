"""What the names of files say: their split, and which others they are numbered with."""

import re
from collections.abc import Iterable

from pipelines.drafting.draft import SPLIT
from pipelines.drafting.kinds import stem_of, suffix_of
from pipelines.sources.split_names import SPLIT_WORDS, usual_spelling
from pipelines.storage.globs import path_pattern

_WORDS = "|".join(SPLIT_WORDS)
_LONE_WORD = rf"(?i:(?<![a-z])(?:{_WORDS})(?![a-z]))"
_SPLIT_WORD = re.compile(rf"{_LONE_WORD}|(?:(?<![A-Za-z])(?:{_WORDS})|{_WORDS.title()})(?![a-z])")
_VARYING = re.compile(
    r"(?<==)[^/\0]+(?=/)"  # a partition, as in country=de/
    r"|(?<![a-z])(?=[a-f-]*\d)[0-9a-f][0-9a-f-]{14,}[0-9a-f]"  # a hash
    r"|(?<![0-9])(?<!(?<![a-z])v)[0-9]+"  # a number, but not a version
)


def split_word(name: str) -> str | None:
    """As the name spells it."""
    found = _SPLIT_WORD.search(name)
    return found[0] if found else None


def is_found_by_split(name: str) -> bool:
    """Whether `by_split` sees its split. It does not in trainA or TrainData."""
    return bool(re.search(_LONE_WORD, name))


def split_of(name: str) -> str | None:
    word = split_word(name)
    return usual_spelling(word) if word else None


def in_order(splits: Iterable[str | None]) -> list[str]:
    """Each once, with training first."""
    words = {split for split in splits if split}
    return sorted(words, key=lambda word: (SPLIT_WORDS.index(word.lower()), word))


def splits_among(names: list[str]) -> list[str]:
    """None if only some names carry one and the same: a train among buses is no split."""
    carried = set(map(split_of, names))
    splits = in_order(carried)
    return splits if len(splits) > 1 or None not in carried else []


def for_any_split(name: str) -> str:
    """`train/x_train.npy` becomes `${split}/x_${split}.npy`."""
    word = split_word(name)
    return _SPLIT_WORD.sub(lambda found: SPLIT if found[0] == word else found[0], name)


def family_of(name: str) -> str:
    """A glob for the files that differ from this one only in their numbers and their split."""
    stem = _VARYING.sub("*", glob_escaped(for_any_split(stem_of(name))))
    return stem + suffix_of(name)


def glob_escaped(name: str) -> str:
    return re.sub(r"[\[*?]", r"[\g<0>]", name)


def any_suffix_of(names: Iterable[str]) -> str:
    """The end of a glob: `.jpg` or `.{jpg,png}`."""
    suffixes = sorted({suffix_of(name)[1:] for name in names})
    return f".{suffixes[0]}" if len(suffixes) == 1 else f".{{{','.join(suffixes)}}}"


def matching(globs: Iterable[str], names: Iterable[str]) -> list[str]:
    patterns = [path_pattern(glob.split("/")) for glob in globs]
    return [name for name in names if any(pattern.fullmatch(name) for pattern in patterns)]


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.replace(SPLIT, " "))
