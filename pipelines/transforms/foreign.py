"""Any callable as a transform on named fields, torchvision's and albumentations' among them."""

import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, TypeAlias

import numpy as np
from PIL import Image

from pipelines import global_generators
from pipelines.columns import as_numbers, is_tensor
from pipelines.errors import DataError, describe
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
    library = library_of(function)
    if library == "albumentations":
        return _Albumentations(function, fields)
    if library == "torchvision":
        return _Torchvision(function, fields, input)
    usual: dict[str | None, Input] = {"torch": "tensor", "PIL": "pil"}
    return _OnFields(function, fields, usual.get(library, input) if input == "auto" else input)


def library_of(function: Any) -> str | None:
    """Which of the libraries whose habits are known the callable, or a base class, comes from."""
    function = getattr(function, "func", function)
    places = [function, *type(function).__mro__]
    found = {str(getattr(place, "__module__", "")).partition(".")[0] for place in places}
    known = ("albumentations", "torchvision", "PIL", "torch")
    return next((library for library in known if library in found), None)


class _OnFields:
    """Each field gets the same global draws, so that a picture and its mask stay aligned."""

    def __init__(self, function: Callable[..., Any], fields: Fields, input: Input) -> None:
        self.wrapped, self._fields, self._input = function, fields, input

    def __call__(self, sample: Sample) -> Sample:
        columns: Columns = {name: [value] for name, value in sample.items()}
        fields = self._fields
        names = image_fields(columns, None) if fields is None else named_fields(columns, fields)
        return sample | self._changed({name: sample[name] for name in names})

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
            ".v2." in type(part).__module__ for part in parts if library_of(part) == "torchvision"
        )
        self._makes_planes = bool(names & {*_TO_TENSOR, "ToImage"})
        self._wants_tensors = "ToPILImage" in names or (self._joint and not names & _TO_TENSOR)
        super().__init__(function, fields, input)

    def _changed(self, values: Sample) -> Sample:
        if not self._joint:
            if len(values) > 1 and any(is_mask(n, as_numbers(v)) for n, v in values.items()):
                raise OptionError(
                    "fields: a version 1 transform would treat the mask as a picture.\n"
                    "Take it from torchvision.transforms.v2, or name only the picture."
                )
            return super()._changed(values)
        results = self.wrapped(*(self._given(name, value) for name, value in values.items()))
        pairs = zip(values.items(), results if len(values) > 1 else [results], strict=True)
        return {name: self._back(value, result) for (name, value), result in pairs}

    def _call(self, name: str, value: Any, input: Input) -> Any:
        return self._back(value, self.wrapped(self._given(name, value)))

    def _given(self, name: str, value: Any) -> Any:
        from torchvision import tv_tensors

        pixels = as_numbers(value)
        if self._joint and is_mask(name, pixels):
            return tv_tensors.Mask(_as_input(value, "tensor"))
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
        super().__init__(function, fields, "numpy")

    def _changed(self, values: Sample) -> Sample:
        if hasattr(self.wrapped, "set_random_seed"):
            self.wrapped.set_random_seed(random.getrandbits(32))
        names = dict(zip(values, values, strict=True))
        if "image" not in values:
            names[next(iter(values))] = "image"
        given = {names[name]: as_numbers(value) for name, value in values.items()}
        is_wide = "mask" in given and given["mask"].dtype == np.int64
        if is_wide:  # OpenCV has no int64
            given["mask"] = given["mask"].astype(np.int32)
        results = self.wrapped(**given)
        if is_wide:
            results["mask"] = as_numbers(results["mask"]).astype(np.int64)
        return {name: results[names[name]] for name in values}


def parts_of(transform: Any) -> Iterator[Any]:
    yield transform
    parts = getattr(transform, "transforms", ())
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
