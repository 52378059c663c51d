"""Which files of one format make a data set, and the `path` that names just those."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pipelines.core.errors import DataError, counted, listed
from pipelines.drafting.draft import SPLIT, Draft
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.kinds import SUFFIXES, kind_of, stem_of, without_compression
from pipelines.drafting.names import (
    family_of,
    in_order,
    is_found_by_split,
    matching,
    split_of,
    split_word,
    splits_among,
)
from pipelines.drafting.yaml_writing import inline
from pipelines.storage.listing import natural_key

_MOST_FILES_COMPARED = 12
_MOST_GLOBS = 20
_SHARD = re.compile(r"\d{3}|(part|shard|chunk)\W?_?\d|(^|/)\d+$", re.IGNORECASE)


@dataclass(frozen=True)
class FileChoice:
    tree: FileTree
    files: list[str]
    splits: list[str]
    first: str
    """The file that the others were compared with."""

    def of_split(self, split: str | None) -> list[str]:
        return [name for name in self.files if not self.splits or split_of(name) == split]

    @property
    def first_of_each_split(self) -> list[str]:
        return [self.first, *(self.of_split(split)[0] for split in self.splits[1:])]

    def write_into(self, draft: Draft, has_by_split: bool = True) -> None:
        """`has_by_split` says whether the source has that option."""
        draft.reads(self.files)
        draft.splits = self.splits
        paths, by_split = self._paths(draft, has_by_split)
        whole = [self.tree.path(path) for path in paths]
        draft.source["path"] = whole[0] if len(whole) == 1 else whole
        if by_split or "by_split" in draft.source:
            draft.source["by_split"] = by_split
        self._doubt_several_sets(draft)

    def _paths(self, draft: Draft, has_by_split: bool) -> tuple[list[str], bool]:
        """The simplest that take no other file, and whether they need `by_split`."""
        tree, by_split = self.tree, bool(self.splits)
        if tree.only_file:
            draft.splits = []
            return self.files, False
        families = list(dict.fromkeys(map(family_of, self.files)))
        if by_split and not (has_by_split and all(map(is_found_by_split, self.files))):
            draft.splits = in_order(map(split_word, self.files))
            globs = self._paths_with_split(families)
            draft.files_read &= {name for glob in globs for name in self._with_each_split(glob)}
            return globs, False
        suffixes = SUFFIXES.get(kind_of(self.first), ())
        if kind_of(self.first) in ("npy", "npz"):
            suffixes = (".npy", ".npz")
        if len(self.files) == 1 and tree.is_whole and not by_split:
            return self.files, False
        if self._are_all([name for name in tree.files if name.lower().endswith(suffixes)]):
            return [""], by_split
        stars = list(dict.fromkeys(_starred(family) for family in families))
        matches = [name for glob in stars[:_MOST_GLOBS] for name in matching([glob], tree.files)]
        if self._are_all(matches):
            return stars, by_split
        if len(families) == 1 and by_split and self._are_all(self._with_each_split(families[0])):
            draft.splits = in_order(map(split_word, self.files))
            return families, False
        if not tree.is_whole:
            draft.doubt(
                "source.path",
                "These are only the files that were looked at, since no glob tells them from "
                "the others. Write one that does, or move them to a folder of their own.",
            )
        return self.files, by_split

    def _paths_with_split(self, families: list[str]) -> list[str]:
        if len(families) == 1 and self._are_all(self._with_each_split(families[0])):
            return families
        starts = dict.fromkeys(family.partition(SPLIT)[0] for family in families)
        rest = "/**/*" if SPLIT + "/" in families[0] else "*"
        suffix = self.first.removeprefix(stem_of(self.first))
        return [start + SPLIT + rest + suffix for start in starts]

    def _with_each_split(self, family: str) -> list[str]:
        words = in_order(map(split_word, self.files))
        return matching([family.replace(SPLIT, word) for word in words], self.tree.files)

    def _are_all(self, taken: list[str]) -> bool:
        """`by_split` passes over the files that carry no split."""
        kept = [name for name in taken if not self.splits or split_of(name)]
        return sorted(kept) == sorted(self.files)

    def _doubt_several_sets(self, draft: Draft) -> None:
        for split in self.splits or [""]:
            names = self.of_split(split)
            are_shards = len(set(map(family_of, names))) == 1 and _SHARD.search(stem_of(names[0]))
            if len(names) > 1 and not are_shards:
                one = self.tree.path(family_of(names[0]) if self.splits else names[0])
                draft.doubt(
                    "source.path",
                    f"{counted(len(names), 'file')} are read as one data set: "
                    f"{listed(map(inline, names), 4)}. If some are copies or other data sets, "
                    f"name the wanted ones, as in path: {inline(one)}. To draw from each by "
                    "weight, use the mix source, as dataset=pretraining does.",
                )
                return


def choose_files(
    tree: FileTree, names: list[str], fields_of: Callable[[str], Iterable[str]]
) -> FileChoice:
    """The largest set of files with the same fields. Other splits may lack some, such as labels."""
    plain = set(names)
    names = [n for n in names if without_compression(n) == n or without_compression(n) not in plain]
    splits = splits_among(names)
    sets = defaultdict[tuple[str | None, str], list[str]](list)
    for name in names:
        if not splits or split_of(name):
            sets[split_of(name) if splits else None, family_of(name)].append(name)
    ranked = _ranked(tree, list(sets.values()), splits)
    fields = _fields_of_each([each[0] for each in ranked[:_MOST_FILES_COMPARED]], fields_of)
    first, wanted = next((name, own) for name, own in fields.items() if own is not None)

    def fits(name: str) -> bool:
        if name not in fields:
            return True  # the source refuses it if it differs
        own = fields[name]
        if own is None or not splits or split_of(name) == split_of(first):
            return own == wanted
        return 2 * len(own & wanted) >= len(wanted)

    files = sorted((name for each in ranked if fits(each[0]) for name in each), key=natural_key)
    return FileChoice(tree, files, in_order(map(split_of, files)) if splits else [], first)


def _ranked(tree: FileTree, sets: list[list[str]], splits: list[str]) -> list[list[str]]:
    """Those for training come first, and among them the largest."""
    is_few = len(sets) <= _MOST_FILES_COMPARED

    def rank(names: list[str]) -> tuple[int, int]:
        place = splits.index(split_of(names[0]) or "") if splits else 0
        return place, -len(names) * (tree.size(names[0]) if is_few else 1)

    return sorted(sets, key=rank)


def _fields_of_each(
    names: list[str], fields_of: Callable[[str], Iterable[str]]
) -> dict[str, set[str] | None]:
    """None for a file that cannot be read. That is an error if it holds for all."""
    fields: dict[str, set[str] | None] = {}
    errors = []
    for name in names:
        try:
            fields[name] = set(fields_of(name))
        except DataError as error:
            fields[name] = None
            errors.append(error)
    if len(errors) == len(names):
        raise errors[0]
    return fields


def _starred(family: str) -> str:
    return re.sub(r"(?<!\[)\*+", "*", family.replace(SPLIT, "*"))
