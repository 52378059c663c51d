"""The options of a `views` transform, made into the transforms of each view."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pipelines.components.configured import Configured
from pipelines.components.options import Positive, instantiate
from pipelines.config.transform_order import transforms_in_order
from pipelines.core.errors import ConfigError
from pipelines.transforms.cache_point import CachePoint
from pipelines.transforms.mixup import Mixup
from pipelines.transforms.padding import Pad
from pipelines.transforms.views import View, ViewMaker


@dataclass(frozen=True)
class ViewSettings:
    """One view of a sample.

    Args:
        count: How many copies to make, each with its own random draws.
        transforms: The transforms of this view.
    """

    count: Positive = 1
    transforms: dict[str, dict[str, Any] | None] | None = None


def make_views(
    name: str, section: dict[str, Any], split: str, create: Callable[..., Any]
) -> ViewMaker:
    """`create` makes a transform from its key, its section and its name."""
    options: dict[str, Any] = {}
    for view, given in section.items():
        if view == "fields":
            options[view] = given
        elif view != "type" and given is not None:
            options[view] = _view(f"{name}.{view}", given, split, create)
    if not options.keys() - {"fields"}:
        raise ConfigError(f"transforms.{name} has no view.\nAdd {_form(name)}.")
    return instantiate(ViewMaker, options, f"transforms.{name}")


def _view(key: str, section: Any, split: str, create: Callable[..., Any]) -> View:
    if not isinstance(section, dict) or key.endswith(".transforms"):
        raise ConfigError(f"transforms.{key} is no view.\nWrite {_form(key.rpartition('.')[0])}.")
    settings = instantiate(ViewSettings, section, f"transforms.{key}")
    transforms, where = {}, f"transforms.{key}.transforms"
    for name, own, runs in transforms_in_order(settings.transforms or {}, split, where):
        transform = create(f"{key}.transforms.{name}", own, name=name)
        if isinstance(transform, CachePoint | Pad | Mixup):
            place = "before" if isinstance(transform, CachePoint) else "after"
            raise ConfigError(f"{where}.{name} cannot be part of a view.\nPut it {place} them.")
        if runs:
            transforms[f"{key}.transforms.{name}"] = Configured(transform, own)
    return View(settings.count, transforms)


def _form(name: str) -> str:
    return f"{name}: {{NAME: {{count: 2, transforms: {{random_flip: {{}}}}}}}}"
