"""Turns the rows of a batch back into what people can look at: pictures, words and names."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pipelines.assembly.pipeline import Pipeline
from pipelines.assembly.source_transforms import for_all_sources
from pipelines.core.columns import as_numbers, is_numeric, is_tensor
from pipelines.core.declared import (
    Boxes,
    Copies,
    Declared,
    Mask,
    PaddedBoxes,
    PlanarVolume,
    Plane,
    Volume,
)
from pipelines.core.edits import to_pillow
from pipelines.core.protocols import Array, Sample, unwrapped
from pipelines.decode_step.field_decoder import FieldDecoder
from pipelines.diagnostics.drawing import (
    GREY,
    Rgb,
    color_of,
    contact_sheet,
    frames_to_show,
    overlaid,
    waveform,
    with_boxes,
)
from pipelines.diagnostics.field_summary import brief
from pipelines.transforms.chat.transform import Chat
from pipelines.transforms.erasing import RandomErasing
from pipelines.transforms.field_choice import has_channels_first, is_mask
from pipelines.transforms.foreign.libraries import parts_of
from pipelines.transforms.mixup import Mixup
from pipelines.transforms.padding import Pad
from pipelines.transforms.tokenize import Tokenize
from pipelines.transforms.views import ViewMaker
from pipelines.transforms.volumes import holds_classes, planar

_MOST_NUMBERS = 4096
_LABELS = ("label", "labels", "cls", "1")
_CAPTIONS = ("caption", "text", "txt", "sentence", "transcript", "transcription")
_SOUNDS = ("audio", "sound", "speech", "waveform")
_MOST_SOUND_CHANNELS = 8


class Shown(NamedTuple):
    pictures: dict[str, Image.Image]
    texts: dict[str, str]
    numbers: dict[str, str]
    label: str
    caption: str
    legend: dict[str, Rgb]
    """What the colours of the masks and the boxes stand for."""
    is_padding: bool


class Display:
    def __init__(self, pipeline: Pipeline, kinds: dict[str, type[Declared]]) -> None:
        source = pipeline.job.source
        transforms = [transform for transform, _ in for_all_sources(pipeline.transforms).values()]
        self._classes, self._kinds = source.classes, kinds
        steps = (each for each in transforms if isinstance(each, FieldDecoder))
        self._from_files = {step.field for step in steps if not step.takes_values}
        self._mixup = next((each for each in transforms if isinstance(each, Mixup)), None)
        erasers = (each for each in transforms if isinstance(each, RandomErasing))
        self._has_noise = any(each.value == "random" for each in erasers)
        self._pads = [each for each in transforms if isinstance(each, Pad)]
        self._tokenizers = [each for each in transforms if isinstance(each, Tokenize | Chat)]
        own = getattr(source.original, "transform", None)  # of a Dataset
        makers = [each for each in transforms if isinstance(each, ViewMaker)]
        self._of_views = {
            name: _normalisations_in(each.instance for each in view.transforms.values())
            for maker in makers
            for name, view in maker.views.items()
        }
        in_views = {id(part) for parts in self._of_views.values() for part in parts}
        everywhere = _normalisations_in([own, *transforms])
        self._normalisations = [part for part in everywhere if id(part) not in in_views]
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
        pictures, legend = self._drawn(values)
        texts, numbers, label = {}, {}, ""
        for name, value in values.items():
            if name in pictures:
                continue
            if not is_numeric(value):
                texts[name] = brief(value)
                continue
            numbers[name] = _spelled(value)
            if name.rpartition("_")[2] == "labels" and self._boxes_in(values):
                texts |= {name: self._names_of(value)} if self._classes else {}
            elif name in _LABELS and (named := self._label(value)):
                label = named
                texts |= {name: named} if self._classes else {}
            elif words := self._decoded(name, value, values.get("segment_ids")):
                texts[name] = words
        if not self._boxes_in(values):
            label = label or next((texts[name] for name in _LABELS if name in texts), "")
        tokenized = {name: text for name, text in texts.items() if name in _CAPTIONS}
        caption = _caption_in(values) or _caption_in(tokenized)
        return Shown(pictures, texts, numbers, label, caption, legend, is_padding)

    def _drawn(self, values: Sample) -> tuple[dict[str, Image.Image], dict[str, Rgb]]:
        arrays, copied_masks = self._as_planes(values)
        masks = {name: each for name, each in arrays.items() if self._is_mask(name, each)}
        pictures = {
            name: self._picture(name, each)
            for name, each in arrays.items()
            if name not in masks and (self._kinds.get(name) is Plane or _is_picture(name, each))
        }
        legend: dict[str, Rgb] = {}
        photographs = dict(pictures)
        for name, mask in masks.items():
            backdrop = photographs.get(_lead_of(name, photographs))
            if mask.dtype != bool or backdrop:
                pictures[name] = overlaid(mask, backdrop)
                legend |= _legend_of(name, mask)
        for name, boxes in self._boxes_in(values).items() if photographs else ():
            lead = _lead_of(name, photographs)
            labels = np.asarray(arrays.get(f"{lead}_labels", arrays.get("labels", ())))
            is_labelled = labels.shape == (len(boxes),) and labels.dtype.kind in "iu"
            classes = labels.tolist() if is_labelled else [0] * len(boxes)
            pictures[lead] = with_boxes(pictures[lead], boxes, classes)
            legend |= {self._names_of(n): color_of(n) for n in sorted(classes) if is_labelled}
        for name, value in arrays.items():
            if value.ndim == 4 and _is_picture(name, value[0]):
                frames = value[frames_to_show(len(value))]
                pictures[name] = contact_sheet([self._picture(name, each) for each in frames])
            elif name not in pictures and self._is_sound(name, value):
                pictures[name] = waveform(value)
        for name, own in copied_masks.items():
            under = arrays.get(view := name.rpartition("_")[0], ())
            sheet = [
                overlaid(own[at], self._picture(view, under[at]) if len(under) else None)
                for at in frames_to_show(len(own))
            ]
            pictures[name] = contact_sheet(sheet)
            legend |= _legend_of(name, own)
        return pictures, legend

    def _as_planes(self, values: Sample) -> tuple[dict[str, Array], dict[str, Array]]:
        """The arrays with a slice for each volume, and apart, the masks of views' copies."""
        arrays, copied_masks = dict[str, Array](), dict[str, Array]()
        for name, value in values.items():
            if not (is_numeric(value) and value.size):
                continue
            kind = self._kinds.get(name)
            if kind and issubclass(kind, Volume):
                value = _middle_slice(value, kind, holds_classes(name))
            elif kind is Copies and value.ndim > 2:
                value = _copies_to_show(name, value)
            (copied_masks if kind is Copies and value.ndim == 3 else arrays)[name] = value
        return arrays, copied_masks

    def _is_mask(self, name: str, value: Array) -> bool:
        kind = self._kinds.get(name)
        is_said = kind is Mask or (kind in (Volume, PlanarVolume) and holds_classes(name))
        return value.ndim == 2 and (is_said or is_mask(name, value))

    def _boxes_in(self, values: Sample) -> dict[str, Array]:
        return {name: values[name] for name, k in self._kinds.items() if k in (Boxes, PaddedBoxes)}

    def _is_sound(self, name: str, value: Array) -> bool:
        is_said = name in self._from_files or name.rpartition("_")[2] in _SOUNDS
        is_series = value.ndim == 1 or (value.ndim == 2 and value.shape[1] <= _MOST_SOUND_CHANNELS)
        return is_said and is_series and value.dtype.kind == "f" and name not in self._kinds

    def _names_of(self, numbers: Any) -> str:
        names = dict(enumerate(self._classes or ()))
        return ", ".join(str(names.get(number, number)) for number in np.ravel(numbers).tolist())

    def _label(self, value: Array) -> str:
        if self._mixup and value.ndim == 1:
            floor = self._mixup.smoothing / len(value) + 0.005
            firsts = [n for n in np.argsort(-value)[:4].tolist() if value[n] > floor]
            return ", ".join(f"{self._names_of(n)} {value[n]:.2f}" for n in firsts)
        if value.dtype.kind not in "iu" or value.ndim > (1 if self._classes else 0):
            return ""
        return self._names_of(np.flatnonzero(value) if value.ndim else value)

    def _decoded(self, name: str, ids: Array, segments: Array | None) -> str | None:
        if (
            ids.ndim != 1
            or ids.dtype.kind not in "iu"
            or (name.endswith(("_ids", "_index", "_source")) and name != "input_ids")
        ):
            return None
        parts = [ids]
        if segments is not None and segments.shape == ids.shape:
            parts = [ids[segments == number] for number in range(1, segments.max() + 1)]
        for tokenizer in self._tokenizers:
            if tokenizer.decoded(name, ids[:0]) is not None:
                return "\n".join(tokenizer.decoded(name, part) or "" for part in parts)
        return None

    def _picture(self, name: str, value: Array) -> Image.Image:
        pixels = np.atleast_3d(value.transpose(1, 2, 0) if has_channels_first(value) else value)
        if pixels.dtype != np.uint8:
            own = self._of_views.get(name) or self._of_views.get(name.rpartition("_")[0], [])
            levels = self._in_unit_range(pixels, own + self._normalisations) * 255
            pixels = np.nan_to_num(levels).round().astype(np.uint8)
        return to_pillow(pixels).convert("RGB")

    def _in_unit_range(self, pixels: Array, normalisations: list[Any]) -> Array:
        values = pixels.astype(np.float64)
        for each in reversed(normalisations if pixels.dtype.kind == "f" else []):
            mean, std = (np.ravel(getattr(each, name, "")) for name in ("mean", "std"))
            if is_numeric(mean) and len(mean) in (1, values.shape[2]):
                values = values * std + mean
        finite = values[np.isfinite(values)]
        low, high = finite.min(initial=0), finite.max(initial=1)
        if (low < -0.02 or high > 1.02) and not self._has_noise:
            self.stretched = True
            values = (values - low) / (high - low)
        return values.clip(0, 1)


def _normalisations_in(transforms: Iterable[Any]) -> list[Any]:
    parts = (part for each in transforms for part in parts_of(unwrapped(each)))
    return [part for part in parts if type(part).__name__ == "Normalize"]


def _lead_of(name: str, pictures: Collection[str]) -> str:
    """The picture that a mask or boxes lie on: that of their view, or else the first."""
    view = name.rpartition("_")[0]
    return view if view in pictures else next(iter(pictures), "")


def _middle_slice(volume: Array, kind: type[Volume], is_classes: bool) -> Array:
    """Of the first channel."""
    channel = np.asarray(planar(volume.view(kind))[0])
    middle: Array = channel[len(channel) // 2]
    return middle if is_classes else middle[..., None]


def _copies_to_show(name: str, copies: Array) -> Array:
    """Those of a view, as count x H x W if they are masks, and else with a channel last."""
    if copies.ndim == 3:
        return copies if copies.dtype == np.int64 else copies[..., None]
    kind = PlanarVolume if copies.ndim == 5 and copies.shape[1] <= copies.shape[4] else Volume
    return np.stack([_middle_slice(each, kind, holds_classes(name)) for each in copies])


def _legend_of(name: str, mask: Array) -> dict[str, Rgb]:
    numbers = np.unique(mask).astype(int).tolist()
    return {f"{name} {n}": color_of(n) if n else GREY for n in numbers}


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


def _caption_in(values: Sample) -> str:
    """The text that goes with a picture or a sound, as opposed to its path or its id."""
    texts = {name: value for name, value in values.items() if isinstance(value, str)}
    named = (text for name, text in texts.items() if name.rpartition("_")[2] in _CAPTIONS)
    sentences = (
        text for name, text in texts.items() if name not in _LABELS and text.count(" ") > 1
    )
    return next(named, None) or next(sentences, "")


def _spelled(value: Array) -> str:
    if value.ndim < 2:
        return brief(value, _MOST_NUMBERS)
    return f"{brief(value)}\n{np.array2string(value, 100, precision=4, threshold=200)}"
