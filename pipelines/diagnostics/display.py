"""Turns the rows of a batch back into what people can look at: pictures, words and names."""

from colorsys import hsv_to_rgb
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pipelines.assembly.pipeline import Pipeline
from pipelines.core.columns import as_numbers, is_numeric, is_tensor
from pipelines.core.protocols import Array, Sample, unwrapped
from pipelines.diagnostics.field_summary import brief
from pipelines.transforms.field_choice import has_channels_first, is_mask
from pipelines.transforms.foreign.libraries import parts_of
from pipelines.transforms.padding import Pad
from pipelines.transforms.tokenize import Tokenize

_MOST_NUMBERS = 4096
_LABELS = ("label", "labels", "cls", "1")
_MASK_OPACITY = 0.55


class Shown(NamedTuple):
    pictures: dict[str, Image.Image]
    texts: dict[str, str]
    numbers: dict[str, str]
    label: str
    is_padding: bool


class Display:
    def __init__(self, pipeline: Pipeline) -> None:
        source = pipeline.job.source
        transforms = [transform for transform, _ in pipeline.transforms.values()]
        self._classes = source.classes
        self._pads = [each for each in transforms if isinstance(each, Pad)]
        self._tokenizers = [each for each in transforms if isinstance(each, Tokenize)]
        own = getattr(source.original, "transform", None)  # of a Dataset
        parts = (part for each in (own, *transforms) for part in parts_of(unwrapped(each)))
        self._normalisations = [part for part in parts if type(part).__name__ == "Normalize"]
        self.stretched = False
        """Whether some picture's values had to be stretched to the visible range."""

    def __call__(self, row: Sample) -> Shown:
        values = {name: _plain(value) for name, value in row.items()}
        is_padding = not values.pop("_valid", True)
        for name in [name for name in values if any(pad.takes(name) for pad in self._pads)]:
            mask = values.get(f"{name}_mask")
            if isinstance(mask, np.ndarray) and mask.dtype == bool and name in values:
                del values[f"{name}_mask"]
                values[name] = values[name][mask] if mask.ndim == 1 else values[name]
        masks = {n: v for n, v in values.items() if is_numeric(v) and v.ndim == 2 and is_mask(n, v)}
        pictures = {
            n: self._picture(v) for n, v in values.items() if n not in masks and _is_picture(n, v)
        }
        backdrop = next(iter(pictures.values()), None)
        pictures |= {
            n: _overlaid(v, backdrop) for n, v in masks.items() if v.dtype != bool or backdrop
        }
        texts, numbers, label = {}, {}, ""
        for name, value in values.items():
            if name in pictures:
                continue
            if not is_numeric(value):
                texts[name] = brief(value)
                continue
            numbers[name] = _spelled(value)
            if name in _LABELS and (named := self._label(value)):
                label = named
                texts |= {name: named} if self._classes else {}
            elif words := self._decoded(name, value, values.get("segment_ids")):
                texts[name] = words
        label = label or next((texts[name] for name in _LABELS if name in texts), "")
        return Shown(pictures, texts, numbers, label, is_padding)

    def _label(self, value: Array) -> str:
        if value.dtype.kind not in "iu" or value.ndim > (1 if self._classes else 0):
            return ""
        names = dict(enumerate(self._classes or ()))
        numbers = np.flatnonzero(value).tolist() if value.ndim else [int(value)]
        return ", ".join(str(names.get(number, number)) for number in numbers)

    def _decoded(self, name: str, ids: Array, segments: Array | None) -> str | None:
        if (
            ids.ndim != 1
            or ids.dtype.kind not in "iu"
            or name.endswith(("_ids", "_index", "_source"))
        ):
            return None
        parts = [ids]
        if segments is not None and segments.shape == ids.shape:
            parts = [ids[segments == number] for number in range(1, segments.max() + 1)]
        for tokenizer in self._tokenizers:
            if tokenizer.decoded(name, ids[:0]) is not None:
                return "\n".join(tokenizer.decoded(name, part) or "" for part in parts)
        return None

    def _picture(self, value: Array) -> Image.Image:
        pixels = np.atleast_3d(value.transpose(1, 2, 0) if has_channels_first(value) else value)
        if pixels.dtype != np.uint8:
            pixels = np.nan_to_num(self._in_unit_range(pixels) * 255).round().astype(np.uint8)
        picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        return picture.convert("RGB")

    def _in_unit_range(self, pixels: Array) -> Array:
        values = pixels.astype(np.float64)
        for each in reversed(self._normalisations if pixels.dtype.kind == "f" else []):
            mean, std = (np.ravel(getattr(each, name, "")) for name in ("mean", "std"))
            if is_numeric(mean) and len(mean) in (1, values.shape[2]):
                values = values * std + mean
        finite = values[np.isfinite(values)]
        low, high = finite.min(initial=0), finite.max(initial=1)
        if low < -0.02 or high > 1.02:
            self.stretched = True
            values = (values - low) / (high - low)
        return values.clip(0, 1)


def _plain(value: Any) -> Any:
    if is_tensor(value):
        return as_numbers(value if as_numbers(value) is not value else value.float())
    return np.asarray(value) if isinstance(value, np.generic) else value


def _is_picture(name: str, value: Any) -> bool:
    if not is_numeric(value) or value.dtype.kind == "c" or not value.size:
        return False
    if value.ndim == 2:
        return name.endswith("image") or (value.dtype == np.uint8 and min(value.shape) >= 8)
    return bool(value.ndim == 3 and min(value.shape[0], value.shape[2]) <= 4)


def _overlaid(mask: Array, picture: Image.Image | None) -> Image.Image:
    """Each class in a colour of its own, over the picture in grey. Class 0 has no colour."""
    classes, places = np.unique(mask, return_inverse=True)
    hues = [hsv_to_rgb(number * 0.618034 % 1, 0.85, 1.0) for number in classes.astype(int).tolist()]
    colours = np.array(hues)[places.reshape(mask.shape)] * 255
    fits = picture is not None and picture.size == mask.shape[::-1]
    grey = np.asarray(picture.convert("L"))[..., None] if picture and fits else np.zeros(1)
    opacity = (mask != 0)[..., None] * (_MASK_OPACITY if fits else 1.0)
    return Image.fromarray((colours * opacity + grey * 0.8 * (1 - opacity)).astype(np.uint8))


def _spelled(value: Array) -> str:
    if value.ndim < 2:
        return brief(value, _MOST_NUMBERS)
    return f"{brief(value)}\n{np.array2string(value, 100, precision=4, threshold=200)}"
