"""Images, audio or video with a table that names them."""

import posixpath
from contextlib import suppress

from pipelines.core.errors import DataError
from pipelines.drafting.draft import Draft
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.kinds import MEDIA, stem_of
from pipelines.drafting.recognisers.images import draft_images, tables_of_labels
from pipelines.drafting.recognisers.json_records import draft_json
from pipelines.drafting.recognisers.tables import draft_tables
from pipelines.drafting.recognisers.text import draft_text

_TABLES = {"jsonl": draft_json, "csv": draft_tables, "tsv": draft_tables, "text": draft_text}


def draft_manifest(tree: FileTree) -> Draft | None:
    media = tree.of_kind(*MEDIA)
    if not media:
        return None
    if tree.of_kind("image") and tables_of_labels(tree):
        return draft_images(tree, tree.of_kind("image"))
    stems = {posixpath.basename(stem_of(name)) for name in media}
    for kind, draft_rows in _TABLES.items():
        tables = [n for n in tree.of_kind(kind) if posixpath.basename(stem_of(n)) not in stems]
        tables = [name for name in tables if "submission" not in name.lower()]  # made-up labels
        with suppress(DataError):  # it is then among the files that are told of as not read
            draft = draft_rows(tree, tables) if tables else None
            if draft and "decode" in draft.config and draft.source["type"] != "files":
                return draft
    return None
