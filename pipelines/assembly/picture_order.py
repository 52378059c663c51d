"""Refuses picture transforms in places where they would quietly do the wrong thing."""

from collections.abc import Mapping
from typing import Any

from pipelines.components.configured import Configured
from pipelines.core.errors import ConfigError
from pipelines.transforms.draws import key_in_config
from pipelines.transforms.foreign.plain import OnFields
from pipelines.transforms.geometry import PictureTransform
from pipelines.transforms.mixup import Mixup
from pipelines.transforms.tensors import ToTensor
from pipelines.transforms.views import ViewMaker, cuts_volumes


def refuse_misplaced_pictures(transforms: Mapping[str, Configured]) -> None:
    """One that names its `fields` is taken to mean it."""
    earlier: dict[str, Any] = {}
    for name, (transform, _) in transforms.items():
        if isinstance(transform, ViewMaker):
            for view in transform.views.values():
                refuse_misplaced_pictures(view.transforms)
        if cuts_volumes(transform) and not any(map(cuts_volumes, earlier.values())):
            _refuse_before_volumes(name, earlier)
        if isinstance(transform, PictureTransform | OnFields) and not transform.fields:
            _refuse_too_late(name, transform, earlier)
        earlier[name] = transform


def _refuse_before_volumes(crop: str, earlier: dict[str, Any]) -> None:
    for name, transform in earlier.items():
        if isinstance(transform, PictureTransform | ToTensor) and not transform.fields:
            raise ConfigError(
                f"{key_in_config(name)} would take volumes for images.\n"
                f'Put it after the crop in "{crop}", whose three sizes show what they are.'
            )


def _refuse_too_late(name: str, transform: Any, earlier: dict[str, Any]) -> None:
    for other, before in earlier.items():
        if isinstance(before, ViewMaker):
            raise ConfigError(
                f'{key_in_config(name)} stands after "{other}", where it cannot treat each view on '
                f"its own.\nMove it into the `transforms` of each view, or give it before={other}."
            )
        if isinstance(before, Mixup) and before.cutmix_alpha and transform.moves_pixels:
            raise ConfigError(
                f'{key_in_config(name)} stands after "{other}", whose labels would then no longer '
                f"match the pixels.\nGive it before={other}."
            )
