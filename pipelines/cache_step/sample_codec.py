"""One sample as bytes: a JSON header, then the raw bytes of each value. Never a pickle."""

import json
import math
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from pipelines.core.columns import as_numbers, is_numeric
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.errors import ConfigError
from pipelines.core.protocols import Array, Sample

_WORD = 8


def encode(sample: Sample) -> bytes:
    """The length is a whole number of 8-byte words, and so is the offset of each value."""
    fields, payloads = [], []
    for name, value in sample.items():
        kind, array = _as_array(name, value)
        fields.append([name, kind, array.dtype.str, array.shape])
        payloads.append(array.tobytes())
    header = json.dumps(fields).encode()
    parts = [len(header).to_bytes(_WORD, "little"), header, *payloads]
    return b"".join(piece for part in parts for piece in (part, bytes(-len(part) % _WORD)))


def decode(record: Array) -> Sample:
    """Images stay views of `record` until their pixels are asked for. All else is copied."""
    length = int.from_bytes(record[:_WORD].data, "little")
    sample = {}
    for name, kind, dtype, shape, offset in _layout(record[_WORD : _WORD + length].tobytes()):
        sample[name] = _as_value(kind, np.ndarray(shape, dtype, record, offset))
    return sample


@lru_cache(4096)
def _layout(header: bytes) -> list[tuple[str, str, np.dtype[Any], list[int], int]]:
    layout, offset = [], _WORD + len(header)
    for name, kind, spelling, shape in json.loads(header):
        dtype, offset = np.dtype(spelling), offset + -offset % _WORD
        layout.append((name, kind, dtype, shape, offset))
        offset += dtype.itemsize * math.prod(shape)
    return layout


def _as_array(name: str, value: Any) -> tuple[str, Array]:
    if isinstance(value, DeferredImage):
        pixels = value._replace(channels_first=False).realise()
        if value.is_mask:
            narrowest = np.result_type(*map(np.min_scalar_type, (pixels.min(), pixels.max())))
            return "mask", pixels.astype(narrowest if narrowest.kind != "f" else np.int64)
        return "planes" if value.channels_first else "image", pixels
    if isinstance(value, str):
        return "text", np.frombuffer(value.encode(errors="surrogatepass"), np.uint8)
    if isinstance(value, bytes):
        return "bytes", np.frombuffer(value, np.uint8)
    if not isinstance(value, np.generic) and isinstance(value, int | float | list | dict | None):
        with suppress(TypeError):
            text = json.dumps(value)
            # JSON would turn a tuple into a list, and the key 1 into "1".
            if repr(json.loads(text)) == repr(value):
                return "json", np.frombuffer(text.encode(), np.uint8)
    array = as_numbers(value)
    if not is_numeric(array):
        raise ConfigError(
            f'The cache step cannot store the {type(value).__name__} in "{name}".\n'
            "Turn it into numbers, text or JSON types first, or move the step up."
        )
    return "array" if array.ndim else "number", array


def _as_value(kind: str, array: Array) -> Any:
    if kind in ("image", "planes", "mask"):
        return DeferredImage(array.shape, lambda _: array, (), kind == "mask", kind == "planes")
    if kind == "array":
        return array.copy()
    if kind == "number":
        return array[()]
    data = array.tobytes()
    if kind == "bytes":
        return data
    return data.decode(errors="surrogatepass") if kind == "text" else json.loads(data)
