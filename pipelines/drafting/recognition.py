"""Tries the recognisers, from the most specific to the most general."""

from collections.abc import Callable

from pipelines.core.errors import ConfigError, DataError
from pipelines.drafting.draft import Draft
from pipelines.drafting.file_tree import FileTree, spread
from pipelines.drafting.kinds import MEDIA, UNKNOWN, stem_of
from pipelines.drafting.recognisers import (
    containers,
    json_records,
    known_layouts,
    manifests,
    media,
    npy,
    parquet,
    shards,
    tables,
    text,
    tokens,
)
from pipelines.drafting.unread import PLUGIN_ADVICE, described

_BY_KIND: dict[str, Callable[[FileTree, list[str]], Draft | None]] = {
    **dict.fromkeys(MEDIA, media.draft_media),
    "csv": tables.draft_tables,
    "tsv": tables.draft_tables,
    "jsonl": json_records.draft_json,
    "text": text.draft_text,
    "tar": shards.draft_shards,
    "parquet": parquet.draft_parquet,
    "hdf5": containers.draft_hdf5,
    "npz": containers.draft_npz,
    "npy": npy.draft_npy,
    "tokens": tokens.draft_tokens,
    UNKNOWN: text.draft_unknown_text,
}
_BYTES_A_FILE = 4096
_ARCHIVES = (".zip", ".7z", ".rar")


def recognise(tree: FileTree) -> Draft:
    if draft := known_layouts.draft_known_layout(tree) or manifests.draft_manifest(tree):
        return draft
    errors = []
    for kind in _kinds_by_weight(tree):
        try:
            draft = _BY_KIND[kind](tree, tree.of_kind(kind))
        except DataError as error:
            errors.append(error)
        if draft:
            for unreadable in errors:
                draft.doubt("source", f"This may be the data that you meant: {unreadable}")
            return draft
    raise errors[0] if errors else _nothing_to_read(tree)


def _kinds_by_weight(tree: FileTree) -> list[str]:
    """By their bytes, so that a logo does not hide the tables. Captions follow their images."""
    described_stems = {stem_of(name).rpartition("/")[2] for name in tree.of_kind(*MEDIA)}

    def weight(kind: str) -> float:
        names = tree.of_kind(kind)
        if kind not in MEDIA:
            names = [n for n in names if stem_of(n).rpartition("/")[2] not in described_stems]
        sizes = [tree.size(name) + _BYTES_A_FILE for name in spread(names, 5)]
        return len(names) * sum(sizes) / len(sizes) if sizes else 0

    return sorted(tree.by_kind, key=weight, reverse=True)


def _nothing_to_read(tree: FileTree) -> ConfigError:
    place, names = tree.only_file or tree.root, tree.of_kind(*tree.by_kind)
    if not names:
        rest = f", only {described(tree.files, tree)}" if tree.files else ""
        return ConfigError(
            f"{place} holds no data files{rest}.\nGive the folder that holds the data. Hidden "
            "files and folders are passed over."
        )
    is_packed = any(name.lower().endswith(_ARCHIVES) for name in names)
    return ConfigError(
        f"{place}: no shipped source reads {described(names, tree)}.\n"
        + ("Unpack the archive, and give its folder." if is_packed else PLUGIN_ADVICE)
    )
