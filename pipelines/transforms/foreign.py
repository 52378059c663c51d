"""Any callable as a transform on named fields, torchvision's and albumentations' among them."""

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, TypeAlias

import numpy as np
from PIL import Image

from pipelines import global_generators
from pipelines.columns import as_numbers, is_numeric, is_tensor
from pipelines.errors import DataError, describe
from pipelines.global_generators import seed_own_generators
from pipelines.options import OptionError
from pipelines.protocols import Columns, Sample
from pipelines.transforms.choosing import (
    Fields,
    has_channels_first,
    image_fields,
    is_mask,
    named_fields,
)

Input: TypeAlias = Literal["auto", "numpy", "tensor", "pil"]

_TO_TENSOR = {"ToTensor", "PILToTensor"}


def on_fields(
    function: Callable[..., Any], fields: Fields = None, *, input: Input = "auto"
) -> Callable[[Sample], Sample]:
    """A transform that replaces each of `fields`, by default the pictures, with `function` of it.

    `input` says what the function takes. It is found out for torch, Pillow and albumentations.
    """
    library = _library_of(function)
    if library == "albumentations":
        return _Albumentations(function, fields)
    if library == "torchvision":
        return _Torchvision(function, fields, input)
    usual: dict[str | None, Input] = {"torch": "tensor", "PIL": "pil"}
    return _OnFields(function, fields, usual.get(library, input) if input == "auto" else input)


def adapted(transform: Any, fields: Fields = None, input: Input = "auto") -> Any:
    """A callable takes a whole sample, unless it is told of fields or known to take pictures."""
    takes_pictures = _library_of(transform) in ("torchvision", "albumentations", "PIL")
    if takes_pictures or fields is not None or input != "auto":
        return on_fields(transform, fields, input=input)
    return transform


def _library_of(function: Any) -> str | None:
    """Which of the libraries whose habits are known the callable, or a base class, comes from."""
    function = getattr(function, "func", function)
    inner = list(function) if _is_sequential(function) else []
    places = [function, *type(function).__mro__, *inner]
    found = {str(getattr(place, "__module__", "")).partition(".")[0] for place in places}
    known = ("albumentations", "torchvision", "PIL", "torch")
    return next((library for library in known if library in found), None)


class _OnFields:
    """Each field gets the same global draws, so that a picture and its mask stay aligned."""

    def __init__(self, function: Callable[..., Any], fields: Fields, input: Input) -> None:
        self.wrapped: Any = function
        self._fields, self._input = fields, input

    def __call__(self, sample: Sample) -> Sample:
        columns: Columns = {name: [value] for name, value in sample.items()}
        if self._fields is None:
            beside = self._geometry_in(sample)
            rest = {name: column for name, column in columns.items() if name not in beside}
            names = [*image_fields(rest, None), *beside]
        else:
            names = named_fields(columns, self._fields)
        return sample | self._changed({name: sample[name] for name in names})

    def _geometry_in(self, sample: Sample) -> list[str]:
        """Boxes and the like, which the library moves along with the picture."""
        return []

    def _changed(self, values: Sample) -> Sample:
        start = global_generators.Snapshot() if len(values) > 1 else None
        changed = {}
        for name, value in values.items():
            if start and global_generators.may_touch():
                start.restore()
            changed[name] = self._call(name, value, self._input)
        return changed

    def _call(self, name: str, value: Any, input: Input) -> Any:
        given = _as_input(value, input)
        try:
            result = self.wrapped(given)
        except (AttributeError, TypeError) as error:
            raise DataError(
                f'it was given the {type(given).__name__} in "{name}": {describe(error)}\n'
                "If it takes something else, set its `input` to numpy, tensor or pil."
            ) from error
        return _like(value, result)


class _Torchvision(_OnFields):
    """Gives version 2 tensors, all fields in one call, and version 1 PIL images."""

    def __init__(self, function: Callable[..., Any], fields: Fields, input: Input) -> None:
        parts = list(parts_of(function))
        names = {type(part).__name__ for part in parts}
        self._joint = ".v2." in type(function).__module__ and all(
            ".v2." in type(part).__module__ for part in parts if _library_of(part) == "torchvision"
        )
        self._makes_planes = bool(names & {*_TO_TENSOR, "ToImage"})
        is_for_tensors = (self._joint or _is_sequential(function)) and not names & _TO_TENSOR
        self._wants_tensors = is_for_tensors or "ToPILImage" in names
        super().__init__(function, fields, input)

    def _geometry_in(self, sample: Sample) -> list[str]:
        return [name for name, value in sample.items() if self._joint and _is_annotation(value)]

    def _changed(self, values: Sample) -> Sample:
        masks = _masks_among(values)
        if not self._joint:
            if masks and len(values) > 1:
                raise OptionError(
                    "fields: a version 1 transform would treat the mask as a picture.\n"
                    "Take it from torchvision.transforms.v2, or name only the picture."
                )
            return super()._changed(values)
        results = self.wrapped(*(self._given(v, name in masks) for name, v in values.items()))
        pairs = zip(values.items(), results if len(values) > 1 else [results], strict=True)
        return {name: self._back(value, result) for (name, value), result in pairs}

    def _call(self, name: str, value: Any, input: Input) -> Any:
        return self._back(value, self.wrapped(self._given(value, False)))

    def _given(self, value: Any, is_mask: bool) -> Any:
        from torchvision import tv_tensors

        if _is_annotation(value):
            return value
        if is_mask:
            return tv_tensors.Mask(_as_input(value, "tensor"))
        pixels = as_numbers(value)
        is_plain = _is_interleaved(value) and pixels.dtype == np.uint8
        usual: Input = "pil" if is_plain and not self._wants_tensors else "tensor"
        input = usual if self._input == "auto" else self._input
        given = _as_input(value, input)
        if input != "tensor":
            return given
        if _is_interleaved(value):
            given = given.reshape(*given.shape[:2], -1).permute(2, 0, 1)
        return tv_tensors.Image(given) if self._joint else given

    def _back(self, value: Any, result: Any) -> Any:
        """Pixels that are still bytes go back to H x W x C, for the transforms that follow."""
        if is_tensor(result) and not self._makes_planes and _is_interleaved(value):
            pixels = as_numbers(result)
            if pixels.ndim == 3 and pixels.dtype == np.uint8:
                return pixels.transpose(1, 2, 0)
        return _like(value, result)


class _Albumentations(_OnFields):
    """One call with keywords. It has generators of its own, seeded here from a global one."""

    def __init__(self, function: Callable[..., Any], fields: Fields) -> None:
        super().__init__(copy.deepcopy(function), fields, "numpy")  # it may get more targets

    def _geometry_in(self, sample: Sample) -> list[str]:
        processors = getattr(self.wrapped, "processors", {})
        labels = [name for each in processors.values() for name in each.params.label_fields or ()]
        return [name for name in dict.fromkeys([*processors, *labels]) if name in sample]

    def _changed(self, values: Sample) -> Sample:
        seed_own_generators([self.wrapped])
        beside = self._geometry_in(values)
        masks = _masks_among({name: v for name, v in values.items() if name not in beside})
        keywords = {name: name for name in beside}
        for name in [name for name in values if name not in beside]:
            kind = "mask" if name in masks else "image"
            keywords[name] = f"{kind}_of_{name}" if kind in keywords.values() else kind
            if keywords[name] != kind:  # it would pass an unknown keyword through unchanged
                self.wrapped.add_targets({keywords[name]: kind})
        given = {name: v if name in beside else as_numbers(v) for name, v in values.items()}
        wide = [name for name in masks if given[name].dtype == np.int64]  # OpenCV has no int64
        given |= {name: given[name].astype(np.int32) for name in wide}
        results = self.wrapped(**{keywords[name]: value for name, value in given.items()})
        changed = {name: results[keyword] for name, keyword in keywords.items()}
        return changed | {name: as_numbers(changed[name]).astype(np.int64) for name in wide}


def _masks_among(values: Sample) -> list[str]:
    """Those so named, and planes of whole numbers that follow a picture of another kind."""
    arrays = {name: as_numbers(value) for name, value in values.items()}
    first, *_ = arrays.values()
    kind = getattr(first, "ndim", 0), getattr(first, "dtype", None)
    return [
        name
        for name, each in arrays.items()
        if is_numeric(each) and not _is_annotation(values[name])
        if is_mask(name, each)
        or (each.ndim == 2 and each.dtype.kind in "biu" and (2, each.dtype) != kind)
    ]


def _is_annotation(value: Any) -> bool:
    """torchvision's boxes, key points and masks, or a dict that holds some."""
    if isinstance(value, dict):
        return any(map(_is_annotation, value.values()))
    kind = type(value)
    return kind.__module__.startswith("torchvision.tv_tensors") and kind.__name__ != "Image"


def _is_sequential(transform: Any) -> bool:
    return type(transform).__name__ == "Sequential" and isinstance(transform, Iterable)


def parts_of(transform: Any) -> Iterator[Any]:
    yield transform
    parts = transform if _is_sequential(transform) else getattr(transform, "transforms", ())
    for part in parts if isinstance(parts, Iterable) else ():
        yield from parts_of(part)


def _is_interleaved(value: Any) -> bool:
    """Whether it is a picture as files hold them, with its channels last if it has any."""
    if isinstance(value, Image.Image):
        return True
    return isinstance(value, np.ndarray) and value.ndim in (2, 3) and not has_channels_first(value)


def _as_input(value: Any, input: Input) -> Any:
    if input == "auto" or (input == "pil" and isinstance(value, Image.Image)):
        return value
    if input == "tensor" and is_tensor(value):
        return value
    array = np.asarray(as_numbers(value))
    if input == "numpy":
        return array
    if input == "tensor":
        import torch

        return torch.from_numpy(array.copy())
    if array.dtype == np.int64:  # a mask
        array = array.astype(np.int32)
    return Image.fromarray(array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array)


def _like(value: Any, result: Any) -> Any:
    """A PIL image becomes an array again if it was made from one."""
    if not isinstance(result, Image.Image) or not isinstance(value, np.ndarray):
        return result
    pixels = np.array(result, np.int64 if value.dtype == np.int64 else None)
    return np.atleast_3d(pixels) if value.ndim == 3 else pixels
