"""Notices a field that still holds a picture's file, where a transform needs its pixels."""

import re
from typing import Any

from pipelines.components.options import OptionError
from pipelines.core.progress import notice
from pipelines.core.protocols import Columns
from pipelines.core.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_FIRST_BYTES = {
    "image": re.compile(
        rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0{4}|....ftypavif", re.S
    ),
    "video": re.compile(rb"....ftyp(?!M4A)|\x1aE\xdf\xa3|RIFF....AVI ", re.S),
}
_SUFFIXES = {"image": IMAGE_SUFFIXES, "video": VIDEO_SUFFIXES}
_FORMS = (str, "a path"), (dict, "{bytes, path}"), (bytes, "the bytes of a file")

_told: set[str] = set()


def refuse_undecoded(columns: Columns, names: list[str]) -> None:
    for name in names:
        if message := _advice(name, columns[name][0]):
            raise OptionError(f"fields: {message}")


def tell_of_undecoded(columns: Columns) -> None:
    """Beside decoded pictures, a field of another name may be what those were made from."""
    for name, column in columns.items():
        is_meant = name.rpartition("_")[2] in ("image", "mask", "video") and name not in _told
        if is_meant and (message := _advice(name, column[0])):
            _told.add(name)
            notice(
                f"{message}\nUntil then the image transforms pass over it. If that is meant, "
                "name their `fields`."
            )


def _advice(name: str, value: Any) -> str | None:
    if not (kind := _kind_of_file(value)):
        return None
    kind = "mask" if kind == "image" and name.rpartition("_")[2] == "mask" else kind
    held = next(words for form, words in _FORMS if isinstance(value, form))
    options = "" if name == kind else f"type: {kind}"
    return (
        f'"{name}" holds {held}, not pixels.\n'
        f"Add this section to the config:  decode: {{{name}: {{{options}}}}}"
    )


def _kind_of_file(value: Any) -> str | None:
    if isinstance(value, dict) and value.keys() == {"bytes", "path"}:
        value = value["bytes"] or value["path"]
    if isinstance(value, bytes):
        return next((kind for kind, start in _FIRST_BYTES.items() if start.match(value)), None)
    if isinstance(value, str):
        ending = value[-5:].lower()
        return next((kind for kind, known in _SUFFIXES.items() if ending.endswith(known)), None)
    return None
