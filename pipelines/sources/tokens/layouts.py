"""Where the ids of each token file lie, and their type. It reads a few bytes of each."""

import struct
from typing import Any, NamedTuple

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import DataError
from pipelines.core.suffixes import COMPRESSED_SUFFIXES
from pipelines.sources.faulty_files import Faults
from pipelines.sources.npy.header import MAX_HEADER_BYTES, read_header
from pipelines.sources.tokens.bare import bare_type
from pipelines.sources.tokens.megatron import MegatronIndexes
from pipelines.storage.file_set import FileSet
from pipelines.storage.visiting import for_each_file

_HEAD_BYTES = 2048
_LLMC_HEADER_BYTES = 1024
_LLMC_TYPES = {(20240520, 1): "<u2", (20240801, 7): "<u4"}
_OTHER_KINDS = (*COMPRESSED_SUFFIXES, ".zip", ".npz", ".parquet", ".pt", ".idx")


class TokenLayout(NamedTuple):
    dtype: np.dtype[Any]
    offset: int
    tokens: int
    is_bare: bool = False


def read_layouts(
    files: FileSet, indexes: MegatronIndexes, dtype: str | None, check: bool, context: Context
) -> list[TokenLayout]:
    first_bytes = files.first_bytes(_HEAD_BYTES)

    def layout_of(number: int) -> TokenLayout:
        path, size = files.paths[number], files.sizes.item(number)
        if path.lower().endswith(_OTHER_KINDS):
            raise DataError(
                f"{path} is no plain file of ids, by its suffix.\n"
                "Unpack it, or give a glob that leaves it out, such as *.bin."
            )
        if (stated := indexes.type_of(number)) is not None:
            return TokenLayout(stated, 0, size // stated.itemsize)
        head = first_bytes(number)
        if head.startswith(b"\x93NUMPY"):
            return _of_npy(files, number, head)
        if int.from_bytes(head[:4], "little") in {magic for magic, _ in _LLMC_TYPES}:
            return _of_llmc(path, size, head)
        own = bare_type(path, size, head, dtype if size else "uint8", check)
        return TokenLayout(own, 0, size // own.itemsize, is_bare=bool(size))

    faults = Faults(name_all=context.skips_bad_samples)
    visit = faults.guarded(layout_of, None)
    layouts = list(for_each_file(visit, len(files), "Reading headers", context.progress))
    faults.raise_any()
    if dtype and not any(each.is_bare for each in layouts):
        _require_agreement(files, layouts, dtype)
    return layouts


def _of_npy(files: FileSet, number: int, head: bytes) -> TokenLayout:
    path, extent = files.paths[number], (0, files.sizes.item(number))
    layout, rows, offset, _ = read_header(files, number, extent, head, MAX_HEADER_BYTES, path)
    if not rows:
        return TokenLayout(np.dtype("uint8"), offset, 0)
    if layout.dtype.kind not in "iu" or layout.row_shape not in ((), (1,)):
        raise DataError(
            f"{path} holds {layout.dtype} of the shape {(rows, *(layout.row_shape or ()))}, and "
            "not one run of whole numbers.\nFor rows of ids, write source: {type: npy, fields: "
            "{input_ids: PATH}}."
        )
    return TokenLayout(layout.dtype, offset, rows)


def _of_llmc(path: str, size: int, head: bytes) -> TokenLayout:
    magic, version, count = struct.unpack_from("<3I", head.ljust(12, b"\0"))
    if (magic, version) not in _LLMC_TYPES:
        raise DataError(
            f"{path} has llm.c's header with the unknown version {version}.\nWrite it again."
        )
    dtype = np.dtype(_LLMC_TYPES[magic, version])
    needed = _LLMC_HEADER_BYTES + count * dtype.itemsize
    if size != needed:
        raise DataError(
            f"{path} has {size:,} bytes, but the {count:,} tokens that its llm.c header states "
            f"take {needed:,}.\nCopy or write it again."
        )
    return TokenLayout(dtype, _LLMC_HEADER_BYTES, count)


def _require_agreement(files: FileSet, layouts: list[TokenLayout], dtype: str) -> None:
    for number, layout in enumerate(layouts):
        if layout.tokens and layout.dtype.name != dtype:
            raise DataError(
                f"{files.paths[number]} says that it holds {layout.dtype.name}, but source.dtype "
                f"is {dtype}.\nLeave source.dtype out: it is for files that do not say."
            )
