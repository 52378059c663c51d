"""The transforms of a config, made and put in order."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from pipelines.assembly.picture_order import refuse_misplaced_pictures
from pipelines.assembly.views import make_views
from pipelines.components.configured import Configured
from pipelines.components.options import options_of
from pipelines.components.registry import TRANSFORMS
from pipelines.components.targets import resolve
from pipelines.config.settings import Settings, take_settings
from pipelines.config.transform_order import transforms_in_order
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError
from pipelines.core.protocols import BuiltIn, optional
from pipelines.transforms.cache_point import CachePoint
from pipelines.transforms.chain import Chain
from pipelines.transforms.field_choice import Fields
from pipelines.transforms.foreign.adapting import adapted
from pipelines.transforms.foreign.conversion import Input
from pipelines.transforms.views import ViewMaker

Transforms: TypeAlias = dict[str, Configured]


@dataclass(frozen=True)
class Calling:
    """How a `_target_` that is not a transform of ours is called.

    Args:
        fields: For a `_target_`, the fields whose values it gets. Without them, a function gets the
            whole sample.
        input: For a `_target_`, the form in which it gets each value. `auto` knows what
            torchvision, albumentations and Pillow take, and otherwise passes the value as it is.
    """

    fields: Fields = None
    input: Input = "auto"


def make_transforms(settings: Settings, live: Iterable[Any], context: Context) -> Transforms:
    transforms: Transforms = {}
    for name, section, runs in transforms_in_order(settings.transforms or {}, settings.split):
        transform = create_transform(name, section, context, settings.split)
        if runs:
            transforms[name] = Configured(transform, section)
    for number, each in enumerate(live):
        transforms[f"transforms[{number}]"] = Configured(adapted(each), None)
    refuse_uncacheable(transforms)
    refuse_misplaced_pictures(transforms)
    return transforms


def create_transform(
    key: str, section: dict[str, Any], context: Context, split: str, name: str | None = None
) -> Any:
    """`key` is its place below `transforms`, and its `name` too unless it is part of a view."""
    where, name, calling = f"transforms.{key}", name or key, Calling()
    kind = None if section.get("_target_") else str(section.get("type") or name)
    if kind and TRANSFORMS.factories.get(kind) is ViewMaker:
        create = partial(create_transform, context=context, split=split)
        return make_views(key, section, split, create)
    if target := section.get("_target_"):
        made = resolve(target, f"{where}._target_")
        if not (inspect.isclass(made) and "fields" in [each.name for each in options_of(made)]):
            calling, section = take_settings(Calling, section, where)
    return adapted(
        TRANSFORMS.create(section, where, context, default=name), calling.fields, calling.input
    )


def refuse_uncacheable(transforms: Transforms) -> None:
    """Before the source is indexed, which may take minutes."""
    cached, _, rest = split_at_cache(transforms)
    chain_of(cached, None)
    chain_of(rest, 0)


def split_at_cache(transforms: Transforms) -> tuple[Transforms, CachePoint | None, Transforms]:
    """Those before the cache step, the step itself, and the rest."""
    items = list(transforms.items())
    places = [
        at
        for at, (transform, _) in enumerate(transforms.values())
        if isinstance(transform, CachePoint)
    ]
    if not places:
        return {}, None, transforms
    if len(places) > 1:
        raise ConfigError("transforms has more than one cache step.\nKeep only the last.")
    _, (point, _) = items[places[0]]
    return dict(items[: places[0]]), point, dict(items[places[0] + 1 :])


def field_types_after(transforms: Transforms, types: dict[str, Any]) -> dict[str, Any]:
    """Nothing is known after other people's code, which may well replace nulls or round numbers."""
    for transform, _ in transforms.values():
        if not isinstance(transform, BuiltIn | CachePoint):
            return {}
        if types_after := optional(transform, "types_after"):
            types = types_after(types)
    return types


def chain_of(transforms: Transforms, seed: int | None) -> Chain:
    return Chain({name: transform for name, (transform, _) in transforms.items()}, seed)
