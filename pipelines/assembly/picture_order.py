"""Refuses picture transforms in places where they would take views or volumes for pictures."""

from collections.abc import Mapping

from pipelines.components.configured import Configured
from pipelines.core.errors import ConfigError
from pipelines.transforms.draws import key_in_config
from pipelines.transforms.foreign.plain import OnFields
from pipelines.transforms.geometry import PictureTransform
from pipelines.transforms.views import ViewMaker


def refuse_misplaced_pictures(transforms: Mapping[str, Configured]) -> None:
    """One that names its `fields` is taken to mean it."""
    views = None
    for name, (transform, _) in transforms.items():
        if isinstance(transform, ViewMaker):
            views = name
            for view in transform.views.values():
                refuse_misplaced_pictures(view.transforms)
        elif views and isinstance(transform, PictureTransform | OnFields) and not transform.fields:
            raise ConfigError(
                f'{key_in_config(name)} stands after "{views}", where it cannot treat each view on '
                f"its own.\nMove it into the `transforms` of each view, or give it before={views}."
            )
    own = {n: t for n, (t, _) in transforms.items() if isinstance(t, PictureTransform)}
    crop = next((name for name, each in own.items() if each.cuts_volumes), None)
    first = next((name for name, each in own.items() if name == crop or not each.fields), None)
    if crop and first and first != crop:
        raise ConfigError(
            f"{key_in_config(first)} would take volumes for pictures.\n"
            f'Put it after "{crop}", whose three sizes show what they are.'
        )
