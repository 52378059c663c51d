"""Reads the header of an npy file from its raw bytes, many times faster than `np.load`."""

import ast
import math
import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pipelines.core.errors import DataError
from pipelines.storage.file_set import FileSet

_MAGIC = b"\x93NUMPY"
_PREAMBLE_BYTES = 12
FIRST_READ_BYTES = 512
_REST_BYTES = 8192
MAX_HEADER_BYTES = 1 << 20
_MOST_ITEMS = 2**56
_USUAL = re.compile(
    rb"\{'descr': ('[^'\\]+'), 'fortran_order': (True|False), 'shape': \((\d+),([\d, ]*)\), \} *\n"
)


class ArrayLayout(NamedTuple):
    """What a header says, less the row count, so that most files of a data set share one."""

    descr: str
    """The type as the header spells it."""
    fortran: bool
    row_shape: tuple[int, ...] | None
    """None for an array with no axes, which counts as one row."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return _dtype(self.descr)


class Header(NamedTuple):
    layout: ArrayLayout
    rows: int
    offset: int
    stop: int = 0
    """Where the file, or the member of an archive, ends."""


def read_header(
    files: FileSet, number: int, extent: tuple[int, int], head: bytes, max_bytes: int, name: str
) -> Header:
    """The header of the array at `extent` (offset and size) of a file that messages call `name`.

    `head` has its `FIRST_READ_BYTES`.
    """
    base, size = extent
    try:
        start, offset = _extent(head[:_PREAMBLE_BYTES], max_bytes)
        if offset > len(head):
            head = files.reader.read(number, base, offset)
        header = _parse(head[start:offset], offset, head[6], size)
        end = offset + header.rows * row_bytes(header.layout)
        if end < size and not header.layout.dtype.hasobject:
            _check_rest(header, files.reader.read(number, base + end, min(size - end, _REST_BYTES)))
    except _Refusal as refusal:
        raise DataError(f"{name} {refusal}") from None
    return Header(header.layout, header.rows, base + offset, base + size)


class _Refusal(Exception):
    pass


@lru_cache(256)
def _extent(head: bytes, max_bytes: int) -> tuple[int, int]:
    """Where the text of the header starts, and where the data does."""
    if not head.startswith(_MAGIC) or len(head) < _PREAMBLE_BYTES:
        if _MAGIC.startswith(head[:6]):
            raise _Refusal(f"is cut short: it has {len(head)} bytes.\nCopy or write it again.")
        if head.startswith(b"\x89HDF"):
            raise _Refusal("is not an npy file, but HDF5.\nSet source.type=hdf5.")
        raise _Refusal("is not an npy file.\nSave it with np.save, or give a path without it.")
    version = head[6]
    if version not in (1, 2, 3) or head[7]:
        raise _Refusal(f"has the unknown version {version}.{head[7]}.\nSave it again with np.save.")
    start = 10 if version == 1 else 12
    offset = start + int.from_bytes(head[8:start], "little")
    if offset > max_bytes:
        raise _Refusal(
            f"has a header of {offset:,} bytes.\nRewrite it, or raise source.max_header_bytes."
        )
    return start, offset


@lru_cache(256)
def _parse(text: bytes, offset: int, version: int, size: int) -> Header:
    try:
        if usual := _USUAL.fullmatch(text):
            header = Header(_usual_layout(*usual.group(1, 2, 4)), int(usual[3]), offset)
        else:
            header = Header(
                *_any_layout(text.decode("utf-8" if version == 3 else "latin-1")), offset
            )
    except (ValueError, TypeError, KeyError, IndexError, SyntaxError, RecursionError, MemoryError):
        raise _Refusal("has a damaged or cut-off header.\nCopy or write it again.") from None
    _check_size(header, size)
    return header


@lru_cache(4096)
def _usual_layout(descr: bytes, fortran: bytes, row_shape: bytes) -> ArrayLayout:
    shape = ast.literal_eval(f"(0,{row_shape.decode()})")
    return _checked(ArrayLayout(descr.decode(), fortran == b"True", shape[1:]))


def _any_layout(text: str) -> tuple[ArrayLayout, int]:
    try:
        fields = ast.literal_eval(text)
    except SyntaxError:  # Python 2 wrote 3L for 3
        fields = ast.literal_eval(re.sub(r"(?<=\d)L(?=[,)])", "", text))
    shape, fortran = fields["shape"], fields["fortran_order"]
    if len(fields) != 3 or type(fortran) is not bool or type(shape) is not tuple:
        raise ValueError(text)
    if any(type(size) is not int or size < 0 for size in shape):
        raise ValueError(text)
    layout = ArrayLayout(repr(fields["descr"]), fortran, shape[1:] if shape else None)
    return _checked(layout), shape[0] if shape else 1


def _checked(layout: ArrayLayout) -> ArrayLayout:
    if layout.dtype.shape or math.prod(filter(None, layout.row_shape or ())) > _MOST_ITEMS:
        raise ValueError(layout)
    return layout


@lru_cache(4096)
def _dtype(descr: str) -> np.dtype[Any]:
    return np.lib.format.descr_to_dtype(ast.literal_eval(descr))


@lru_cache(4096)
def row_bytes(layout: ArrayLayout) -> int:
    return layout.dtype.itemsize * math.prod(layout.row_shape or ())


def _check_size(header: Header, size: int) -> None:
    if header.rows > _MOST_ITEMS:
        raise _Refusal("has a damaged header.\nCopy or write it again.")
    each = 0 if header.layout.dtype.hasobject else row_bytes(header.layout)
    needed = header.offset + header.rows * each
    if size < needed:
        raise _Refusal(
            f"is cut short: its {header.rows:,} rows need {needed:,} bytes, and it has {size:,}.\n"
            "Copy or write it again."
        )
    if 0 < each <= size - needed:
        raise _Refusal(
            f"has {size - needed:,} bytes after its {header.rows:,} rows, which would be lost.\n"
            "If arrays were appended to it, save each in a file of its own."
        )


def _check_rest(header: Header, rest: bytes) -> None:
    """Less than a row may be padding, unless it is a small array."""
    if _MAGIC in rest or not row_bytes(header.layout):
        raise _Refusal(
            f"has more data after its {header.rows:,} rows, which would be lost.\n"
            "If arrays were appended to it, save each in a file of its own."
        )
