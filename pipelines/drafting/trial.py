"""Opens small data with the drafted source, which knows best what it doubts or refuses."""

import re
from dataclasses import replace

import yaml

from pipelines.components.discovery import import_plugins
from pipelines.config.plain import read_config
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, counted
from pipelines.core.urls import is_url
from pipelines.drafting.draft import Draft
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.kinds import MEDIA, kind_of, without_compression
from pipelines.drafting.yaml_writing import inline
from pipelines.sources.creation import make_source

MOST_BYTES = 16 << 20
_MOST_FILES = 20_000
_PACKED_RATIO = 8


class QuietContext(Context):
    """Keeps the doubts, and prints none."""

    def doubt(self, message: str) -> None:
        self._doubts.append(message)


def try_source(draft: Draft, tree: FileTree, context: Context) -> None:
    if not _is_small(draft, tree):
        draft.explain(
            "",
            "Only the first bytes of some files were read. action=inspect opens all, and tells of "
            "whatever else is doubtful.",
        )
        return
    import_plugins([])
    counts: list[str] = []
    told: set[str] = set()
    has_own_files = bool(draft.splits) and "subset" not in draft.config
    for split in draft.splits if has_own_files else ["train"]:
        own = replace(context, split=split, _doubts=[], decoded_fields=_decoded_fields(draft))
        try:
            size = _size_of_source(draft, own)
            counts.append(f"{size:,} in {split}" if has_own_files else counted(size, "sample"))
        except (ConfigError, DataError) as error:
            draft.doubt(_option_in(str(error)), f"As it stands, split={split} fails. {error}")
        # The other splits would mostly say the same of their own files.
        new = [doubt for doubt in own._doubts if _option_in(doubt) not in told]
        told.update(map(_option_in, new))
        for doubt in new:
            draft.doubt(_option_in(doubt), doubt)
    if counts:
        lead = "Samples:" if has_own_files else "The source has"
        draft.explain("", f"{lead} {', '.join(counts)}.")


def _size_of_source(draft: Draft, context: Context) -> int:
    sections = {"source": draft.source}
    if "eval" in draft.config:
        sections["eval"] = draft.config["eval"]
    # From the text, so that what is tried is what is printed.
    config = read_config(yaml.safe_load(inline(sections)), [f"split={context.split}"])
    source = make_source(config["source"], None, context)
    try:
        return source.size
    finally:
        source.release_files()


def _decoded_fields(draft: Draft) -> frozenset[str]:
    decode = draft.config.get("decode", {})
    return frozenset(entry.get("from", name) for name, entry in decode.items())


def _is_small(draft: Draft, tree: FileTree) -> bool:
    if is_url(tree.root) or not tree.is_whole or len(tree.files) > _MOST_FILES:
        return False
    # Of images and their like, a source reads only the names.
    opened = (
        name for name in tree.files if name in draft.files_read and kind_of(name) not in MEDIA
    )
    return sum(_unpacked_size(tree, name) for name in opened) <= MOST_BYTES


def _unpacked_size(tree: FileTree, name: str) -> int:
    is_packed = without_compression(name) != name or name.endswith((".npz", ".tgz"))
    return tree.size(name) * (_PACKED_RATIO if is_packed else 1)


def _option_in(message: str) -> str:
    found = re.search(r"(?<![\w/])source\.\w+", message)
    return found[0] if found else "source"
