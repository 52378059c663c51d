"""Files without a header. Their type is the user's to say, and their first bytes test it."""

import codecs
from typing import Any

import numpy as np

from pipelines.core.errors import DataError

_FEWEST_TO_JUDGE = 32
# Vocabularies stay below 16 x 65,536, so the upper half of a 32-bit id has few values.
_FEW = 16
_OTHER_FORMATS = {
    b"PK\3\4": "a zip archive or a file of torch.save",
    b"\x1f\x8b\x08": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"PAR1": "Parquet",
    b"LITPKDS": "LitGPT's packed format",
}
_TRIED = ("uint16", "uint32", "int64")


def bare_type(path: str, size: int, head: bytes, given: str | None, check: bool) -> np.dtype[Any]:
    if check and (kind := next((v for k, v in _OTHER_FORMATS.items() if head.startswith(k)), None)):
        raise DataError(
            f"{path} starts as {kind} does.\nSave the plain ids, as NumPy's tofile does. If these "
            "are such, pass source.check_dtype=false."
        )
    if given is None:
        raise DataError(
            f"{path} does not say what type its ids have.\n{_advice(size, head)} If it is "
            "Megatron's, put its .idx file beside it."
        )
    dtype = np.dtype(given).newbyteorder("<")
    if size % dtype.itemsize:
        raise DataError(
            f"{path} has {size:,} bytes, which is no whole number of {given} ids.\n"
            "Correct source.dtype, or copy the file again."
        )
    if check and (sign := _sign_against(dtype, head)):
        raise DataError(
            f"{path} does not look like {given} ids: {sign}.\n{_advice(size, head)} If it does "
            f"hold {given}, pass source.check_dtype=false."
        )
    return dtype


def _advice(size: int, head: bytes) -> str:
    if _is_text(head):
        return "For text, use the text or jsonl source with the tokenize transform."
    fitting = (
        name
        for name in _TRIED
        if not size % np.dtype(name).itemsize and not _sign_against(np.dtype(name), head)
    )
    return f"Set source.dtype, most likely to {next(fitting, 'uint8')}."


def _sign_against(dtype: np.dtype[Any], head: bytes) -> str | None:
    width = dtype.itemsize
    ids = np.frombuffer(head, dtype, len(head) // width)
    if len(ids) and ids.min() < 0:
        return f"one would be {ids.min()}"
    if len(ids) < _FEWEST_TO_JUDGE:
        return None
    if width > 1 and _is_text(head):
        return "it starts as text does"
    even, odd = int(ids[::2].max()), int(ids[1::2].max())
    if (odd == 0 < even) or (odd < _FEW and even >= _FEW**2):
        return f"every second one would be {'0' if odd == 0 else f'at most {odd}'}"
    if width == 1 and _differ_in_size(ids[::2], ids[1::2]):
        return "every second one would be far smaller than its neighbours"
    if width > 2 and len(np.unique(ids >> 4 * width)) > _FEW:
        return f"they would reach {int(ids.max()):,}"
    return None


def _differ_in_size(lower: Any, upper: Any) -> bool:
    """Common tokens have small ids, so most upper bytes are near 0."""
    return bool(4 * np.median(upper) + _FEW < np.median(lower))


def _is_text(head: bytes) -> bool:
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return False
    words = text.split()
    return len(words) > 1 and "".join(words).isprintable()
