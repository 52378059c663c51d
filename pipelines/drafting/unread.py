"""Tells of the files that a draft does not read."""

from collections import defaultdict

from pipelines.core.errors import counted, listed
from pipelines.drafting.draft import Draft
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.kinds import UNKNOWN, kind_of, suffix_of
from pipelines.drafting.yaml_writing import inline

PLUGIN_ADVICE = "A plugin can read any format: see docs/guides/your-own-format.md."


def tell_of_unread(draft: Draft, tree: FileTree) -> None:
    names = (name for each in tree.by_kind.values() for name in each)
    unread = [name for name in names if name not in draft.files_read]
    known = [name for name in unread if kind_of(name) != UNKNOWN]
    unknown = [name for name in unread if kind_of(name) == UNKNOWN]
    if not tree.is_whole:
        draft.doubt(
            "source",
            f"Only a sample of {counted(len(tree.files), 'name')} was looked at. Files that are "
            "named otherwise may be missed, or may not belong: check the number of samples that "
            "action=inspect shows.",
        )
    if known:
        draft.doubt(
            "source",
            f"Not read: {described(known, tree)}. If these are labels, another split or another "
            "data set, run pipelines init on their file or folder for a config that reads them.",
        )
    if unknown:
        draft.doubt("source", f"Not read: {described(unknown, tree)}. {PLUGIN_ADVICE}")


def described(names: list[str], tree: FileTree) -> str:
    """A few by name, and many by their folder and suffix."""
    groups = defaultdict(list)
    for name in names:
        groups[name.partition("/")[0] if "/" in name else "", suffix_of(name)].append(name)
    parts: list[str] = []
    for group in sorted(groups.values(), key=len, reverse=True):
        count = ("" if tree.is_whole else "at least ") + counted(len(group), "file")
        parts += map(inline, group) if len(group) <= 3 else [f"{count} such as {inline(group[0])}"]
    return listed(parts, 12)
