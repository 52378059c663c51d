"""Finds the columns that say which part of a recording a row is about."""

import re

from pipelines.core.errors import listed
from pipelines.drafting.draft import Draft
from pipelines.drafting.yaml_writing import inline

_UNIT = r"([_ ]?(s|secs?|seconds|time))?"
_NAMES = {
    "offset": re.compile(rf"(offset|start|begin|onset){_UNIT}", re.IGNORECASE),
    "duration": re.compile(rf"(duration|dur){_UNIT}|seconds", re.IGNORECASE),
    "end": re.compile(rf"(end|stop){_UNIT}", re.IGNORECASE),
}


def write_segments(draft: Draft, field: str, columns: list[str], files: list[str]) -> None:
    """`field` is the decoded audio, and `files` are the recordings that the first rows name."""
    found = {
        option: column
        for option, name in _NAMES.items()
        for column in reversed(columns)
        if name.fullmatch(column)
    }
    if "end" in found:
        found.pop("duration", None)
    if found:
        draft.config["decode"][field] |= found
        named = listed(map(inline, found.values()))
        draft.doubt(
            f"decode.{field}",
            f"Each row is taken as a part of its recording, with {named} in seconds. For whole "
            f"files, write false for {listed(found)}.",
        )
    if "offset" not in found and len(set(files)) < len(files):
        draft.doubt(
            f"decode.{field}",
            "Several rows name one recording, and each gets it from its start. If they are its "
            "parts, name the columns that hold their seconds: offset, and duration or end.",
        )
