"""One sample as bytes: a JSON header, then the raw bytes of each value. Never a pickle."""

import json
import math
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np
import simplejpeg

from pipelines.core.columns import as_numbers, is_numeric, is_tensor
from pipelines.core.declared import (
    Boxes,
    ConvertedBoxes,
    Frames,
    Mask,
    PaddedBoxes,
    PerBox,
    PlanarVolume,
    Plane,
    TokenLabels,
    Volume,
    kind_of,
)
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.errors import ConfigError
from pipelines.core.protocols import Array, Sample
from pipelines.core.sequences import Sequences
from pipelines.core.tv_values import tv_kind
from pipelines.decoders.jpeg import CHANNELS, decode_jpeg

_WORD = 8
_TV_FACTS = ("canvas_size", "clamping_mode")
_LONGEST_JPEG_SIDE = 65_500
_DECLARED: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Boxes, ConvertedBoxes, PaddedBoxes, PerBox, Mask, Plane, Frames, TokenLabels, Volume,
        PlanarVolume,
    )
}  # fmt: skip


class _ObjectList(list[Any]):
    """For a source's list that tells NumPy it is no array, so that it is one in no batch."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(list(self), object if dtype is None else dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def encode(sample: Sample, jpeg_quality: int | None = None) -> bytes:
    """The length is a whole number of 8-byte words, and so is the offset of each value."""
    fields, payloads = [], []
    for name, value in sample.items():
        kind, array = _as_array(name, value)
        if jpeg_quality and kind == "image" and _fits_a_jpeg(value, array):
            kind, array = "jpeg", _as_jpeg(array, jpeg_quality)
        if declared := value.declared if isinstance(value, DeferredImage) else kind_of(value):
            kind += f":{declared.__name__}"
        fields.append([name, kind, array.dtype.str, array.shape])
        payloads.append(array.tobytes())
    header = json.dumps(fields).encode()
    parts = [len(header).to_bytes(_WORD, "little"), header, *payloads]
    return b"".join(piece for part in parts for piece in (part, bytes(-len(part) % _WORD)))


def decode(record: Array) -> Sample:
    """Images stay views of `record` until their pixels are asked for. All else is copied."""
    sample = {}
    for name, kind, dtype, shape, offset in _layout(_header(record)):
        sample[name] = _as_value(kind, np.ndarray(shape, dtype, record, offset))
    return sample


def holds_jpeg(record: Array) -> bool:
    return any(kind == "jpeg" for _, kind, *_ in _layout(_header(record)))


def _header(record: Array) -> bytes:
    return record[_WORD : _WORD + int.from_bytes(record[:_WORD].data, "little")].tobytes()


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
        pixels = value.pixels()
        if value.is_mask:
            narrowest = np.result_type(*map(np.min_scalar_type, (pixels.min(), pixels.max())))
            kind = "mask planes" if value.channels_first else "mask"
            return kind, pixels.astype(narrowest if narrowest.kind != "f" else np.int64)
        return "planes" if value.channels_first else "image", pixels
    if tv := tv_kind(value):
        facts = {"format": value.format.name} if tv == "BoundingBoxes" else {}
        facts |= {key: getattr(value, key) for key in _TV_FACTS if hasattr(value, key)}
        parts = {"kind": tv, name + ".values": as_numbers(value), "facts": facts}
        return "tv", np.frombuffer(encode(parts), np.uint8)
    if isinstance(value, str):
        return "text", np.frombuffer(value.encode(errors="surrogatepass"), np.uint8)
    if isinstance(value, bytes):
        return "bytes", np.frombuffer(value, np.uint8)
    if type(value) is Sequences:
        return "sequences", np.frombuffer(encode({name: list(value)}), np.uint8)
    if isinstance(value, list) and hasattr(value, "__array__") and as_numbers(value) is value:
        return "objects", np.frombuffer(encode({name: list(value)}), np.uint8)
    if not isinstance(value, np.generic) and isinstance(value, int | float | list | dict | None):
        with suppress(TypeError):
            text = json.dumps(value)
            # JSON would turn a tuple into a list, and the key 1 into "1".
            if repr(json.loads(text)) == repr(value):
                return "json", np.frombuffer(text.encode(), np.uint8)
    if type(value) is tuple and _is_flat(value):
        return "flat tuple", np.frombuffer(encode({name: list(value)}), np.uint8)
    if type(value) in (dict, tuple, list) and _has_parts(value):
        items = value.items() if type(value) is dict else enumerate(value)
        parts = {f"{name}.{at}": item for at, (_, item) in enumerate(items)}
        keys = {"keys": list(value)} if type(value) is dict else {}
        return type(value).__name__, np.frombuffer(encode(keys | parts), np.uint8)
    array = as_numbers(value)
    if is_tensor(array) and array.is_floating_point() and not array.is_sparse:
        return str(array.dtype), as_numbers(array.float())
    if not (is_numeric(array) or _is_time(array)):
        raise ConfigError(
            f'The cache step cannot store the {type(value).__name__} in "{name}".\n'
            "Turn it into numbers, text or JSON types first, or move the step up."
        )
    return "array" if array.ndim else "number", np.asarray(array)


def _fits_a_jpeg(image: DeferredImage, pixels: Array) -> bool:
    is_photograph = pixels.dtype == np.uint8 and pixels.shape[2:] in ((1,), (3,))
    return is_photograph and not image.declared and max(pixels.shape) <= _LONGEST_JPEG_SIDE


def _as_jpeg(pixels: Array, quality: int) -> Array:
    colors, sampling = ("RGB", "420") if pixels.shape[2] == 3 else ("GRAY", "Gray")
    data = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, colors, sampling)
    return np.frombuffer(data, np.uint8)


def _from_jpeg(data: Array) -> DeferredImage:
    height, width, stored, _ = simplejpeg.decode_jpeg_header(data)
    color = "gray" if stored == "Gray" else "rgb"
    decode = partial(decode_jpeg, data.tobytes(), color, (height, width))
    return DeferredImage((height, width, CHANNELS[color]), decode, stops_early=True)


def _is_flat(items: tuple[Any, ...]) -> bool:
    """Whether they are single values of one type, and so can share a payload."""
    return len(set(map(type, items))) == 1 and isinstance(items[0], str | int | float | np.number)


def _has_parts(value: Any) -> bool:
    """A list of numbers is one array, as it is in a batch. A list of arrays is not."""
    if type(value) is list:
        return not is_numeric(as_numbers(value)) or any(np.ndim(each) for each in value[:1])
    return True


def _is_time(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "mM"


def _as_value(kind: str, array: Array) -> Any:
    if ":" in kind:
        kind, declared = kind.split(":")
        value = _as_value(kind, array)
        if isinstance(value, DeferredImage):
            return value._replace(declared=_DECLARED[declared])
        return value.view(_DECLARED[declared])
    if kind in ("image", "planes", "mask", "mask planes"):
        return DeferredImage(array.shape, lambda _: array, (), "mask" in kind, "planes" in kind)
    if kind == "tv":
        from torchvision import tv_tensors

        name, values, facts = decode(array).values()
        return getattr(tv_tensors, name)(values, **facts)
    if kind == "jpeg":
        return _from_jpeg(array)
    if kind in ("dict", "tuple", "list"):
        parts = list(decode(array).values())
        if kind == "dict":
            return dict(zip(parts[0], parts[1:], strict=True))
        return tuple(parts) if kind == "tuple" else parts
    if kind == "flat tuple":
        return tuple(*decode(array).values())
    if kind in ("objects", "sequences"):
        return (_ObjectList if kind == "objects" else Sequences)(*decode(array).values())
    if kind.startswith("torch."):
        import torch

        return torch.tensor(array).to(getattr(torch, kind.removeprefix("torch.")))
    if kind == "array":
        return array.copy()
    if kind == "number":
        return array[()]
    data = array.tobytes()
    if kind == "bytes":
        return data
    return data.decode(errors="surrogatepass") if kind == "text" else json.loads(data)
