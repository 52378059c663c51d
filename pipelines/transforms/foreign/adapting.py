"""Chooses how to call a transform, by the library that it comes from."""

from collections.abc import Callable
from typing import Any

from pipelines.core.protocols import Sample
from pipelines.transforms.field_choice import (
    Fields,
)
from pipelines.transforms.foreign.conversion import (
    Input,
)
from pipelines.transforms.foreign.libraries import library_of
from pipelines.transforms.foreign.plain import OnFields
from pipelines.transforms.foreign.with_albumentations import OnAlbumentations
from pipelines.transforms.foreign.with_torchvision import OnTorchvision


def on_fields(
    function: Callable[..., Any], fields: Fields = None, *, input: Input = "auto"
) -> Callable[[Sample], Sample]:
    """A transform that replaces each of `fields`, by default the images, with `function` of it.

    `input` says what the function takes: `numpy`, `tensor` or `pil`. It is found out for torch,
    Pillow and albumentations.
    """
    library = library_of(function)
    if library == "albumentations":
        return OnAlbumentations(function, fields)
    if library == "torchvision":
        return OnTorchvision(function, fields, input)
    usual: dict[str | None, Input] = {"torch": "tensor", "PIL": "pil"}
    return OnFields(function, fields, usual.get(library, input) if input == "auto" else input)


def adapted(transform: Any, fields: Fields = None, input: Input = "auto") -> Any:
    """A callable takes a whole sample, unless it is told of fields or known to take pictures."""
    takes_pictures = library_of(transform) in ("torchvision", "albumentations", "PIL")
    if takes_pictures or fields is not None or input != "auto":
        return on_fields(transform, fields, input=input)
    return transform
