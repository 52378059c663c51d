"""JSON Lines, an array of objects, or an object that holds such an array."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

from pipelines.core.errors import DataError, counted, listed
from pipelines.drafting.draft import Draft, new_draft
from pipelines.drafting.file_choice import choose_files
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.heads import TextHead, doubt_encoding, text_head_of
from pipelines.drafting.presets import from_preset
from pipelines.drafting.recognisers.partners import write_partners
from pipelines.drafting.recognisers.path_columns import decode_paths
from pipelines.drafting.recognisers.values import Rows, columns_of, judge_values
from pipelines.drafting.yaml_writing import inline
from pipelines.sources.toolkit.json_arrays import json_blocks

_ROWS_JUDGED = 1000
_KEY_OF_ARRAY = re.compile(r'"([^"\\]{1,100})"\s*:\s*\[\s*\{')


class JsonTop(NamedTuple):
    text: TextHead
    rows: Rows
    key: str | None
    """Under which the samples lie."""


def draft_json(tree: FileTree, names: list[str]) -> Draft:
    top_of = cache(partial(_top_of, tree))
    if len(names) > 2 and all(_is_document(tree, name) for name in (names[0], names[-1])):
        draft = new_draft("A JSON file for each sample", "files")
        write_partners(draft, tree, {"json": names})
        draft.config["decode"] = {"json": {}}
        return draft
    choice = choose_files(tree, names, lambda name: top_of(name).rows[0])
    top = top_of(choice.first)
    columns = columns_of(top.rows)
    preset = _preset_for(set(columns))
    draft = from_preset(preset) if preset else new_draft("JSON records", "jsonl")
    choice.write_into(draft)
    doubt_encoding(draft, choice.first, top.text)
    if top.key:
        draft.source["records"] = top.key
        draft.doubt(
            "source.records",
            f"The file is one object, and each item of {inline(top.key)} is taken as a sample. "
            "Lists within an item are not unfolded. Write another key if that holds the samples.",
        )
    if preset:
        _finish_preset(draft, tree, columns)
        return draft
    decode_paths(draft, tree, choice.first, top.rows)
    _fill_gaps(draft, columns, len(top.rows))
    judge_values(draft, top.rows)
    draft.explain("source", f"Keys: {listed(map(inline, columns), 12)}")
    return draft


def has_json_lines(head: TextHead) -> bool:
    lines = [line for line in head.lines[:5] if line.strip()]
    return bool(lines) and all(isinstance(_parsed(line), dict) for line in lines)


def _preset_for(keys: set[str]) -> str | None:
    if keys >= {"audio_filepath", "duration", "text"}:
        return "nemo"
    return "alpaca" if keys >= {"instruction", "output"} else None


def _finish_preset(draft: Draft, tree: FileTree, columns: dict[str, list[Any]]) -> None:
    if draft.splits:
        draft.config.pop("subset", None)
    if "audio" in draft.config.get("decode", {}):
        draft.reads(tree.of_kind("audio"))
    if others := [name for name in columns if name not in draft.source["columns"]]:
        draft.doubt("source.columns", f"Left out: {listed(map(inline, others))}. Add any you need.")


def _top_of(tree: FileTree, name: str) -> JsonTop:
    text = text_head_of(tree, name)
    rows = list(islice(_objects(text, name, None), _ROWS_JUDGED))
    is_one_object = text.text.lstrip().startswith("{") and (
        not has_json_lines(text) or (len(rows) == 1 and name.lower().endswith(".json"))
    )
    keys = dict.fromkeys(_KEY_OF_ARRAY.findall(text.text)) if is_one_object else {}
    found = {key: list(islice(_objects(text, name, key), _ROWS_JUDGED)) for key in [*keys][:5]}
    if any(found.values()):
        key = max(found, key=lambda each: len(found[each]))
        return JsonTop(text, found[key], key)
    if not rows:
        raise DataError(
            f"{tree.path(name)} has no JSON object on each line, and no array of objects.\nWrite "
            "each sample as an object: {...}."
        )
    return JsonTop(text, rows, None)


def _objects(head: TextHead, name: str, key: str | None) -> Iterator[dict[str, Any]]:
    with suppress(DataError):  # as when the head ends within the array
        for block in json_blocks([head.text.encode()], name, key):
            for start, stop in zip(block.lines.starts, block.lines.stops, strict=True):
                if not block.flaw and isinstance(row := _parsed(block.data[start:stop]), dict):
                    yield row


def _parsed(text: str | bytes) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None


def _is_document(tree: FileTree, name: str) -> bool:
    """One object over several lines, which holds no array of samples."""
    head = text_head_of(tree, name)
    is_object = isinstance(_parsed(head.text), dict) and not has_json_lines(head)
    return is_object and not _KEY_OF_ARRAY.search(head.text)


def _fill_gaps(draft: Draft, columns: dict[str, list[Any]], count: int) -> None:
    fill = {}
    for name, values in columns.items():
        kinds = set(map(type, values))
        if type(None) in kinds:
            fill[name] = math.nan if kinds & {int, float} and str not in kinds else None
    if fill:
        draft.source["fill"] = fill
        draft.doubt(
            "source.fill",
            f"These are missing or null in some of the first {counted(count, 'sample')}, and "
            "then get this value. Write another, or leave them out with columns: [...].",
        )
