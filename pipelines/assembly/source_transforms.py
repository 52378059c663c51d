"""The transforms that the sources of a mix have of their own. They run before the shared ones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pipelines.assembly.picture_order import refuse_misplaced_pictures
from pipelines.assembly.transforms import (
    Transforms,
    create_transform,
    field_types_after,
    refuse_uncacheable,
)
from pipelines.components.configured import Configured
from pipelines.components.options import checked_options
from pipelines.config.settings import Settings
from pipelines.config.transform_order import transforms_in_order
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError
from pipelines.core.protocols import BuiltIn
from pipelines.sources.mix import Mix
from pipelines.sources.resolved import ResolvedSource
from pipelines.transforms.chat.transform import Chat
from pipelines.transforms.mixup import Mixup
from pipelines.transforms.padding import Pad
from pipelines.transforms.views import ViewMaker

KEY = "source.sources"


@dataclass(frozen=True)
class SourceTransforms(BuiltIn):
    """Stands for them all among the transforms, under `KEY`."""

    by_source: list[Transforms]

    def types_after(self, types: dict[str, Any]) -> dict[str, Any]:
        first, *others = (field_types_after(own, types) for own in self.by_source)
        return {name: kind for name, kind in first.items() if all(name in each for each in others)}


def make_source_transforms(
    source: ResolvedSource, shared: Transforms, split: str, context: Context
) -> Transforms:
    mix = source.instance
    if not isinstance(mix, Mix) or not any(mix.transforms):
        return {}
    made: dict[str, Any] = {}
    by_source = []
    for name, sections in zip(mix.names, mix.transforms, strict=True):
        where = f"{KEY}.{name}"
        try:
            own = _made(where, sections, split, context, made)
        except ConfigError as error:
            joint = "." if str(error).startswith("transforms") else ": "
            raise ConfigError(f"{where}{joint}{error}") from error.__cause__
        refuse_uncacheable(own | shared)
        refuse_misplaced_pictures(own | shared)
        by_source.append(own)
    return {KEY: Configured(SourceTransforms(by_source), {})}


def _made(
    where: str, sections: Any, split: str, context: Context, made: dict[str, Any]
) -> Transforms:
    """Sources share those of ours that are `made` alike, since a tokenizer is large."""
    sections = checked_options(Settings, {"transforms": sections}, "")["transforms"]
    own = {}
    for name, section, runs in transforms_in_order(sections or {}, split):
        recipe = ascii((name, section))
        transform = made.get(recipe) or create_transform(name, section, context, split)
        if isinstance(transform, BuiltIn):
            made[recipe] = transform
        if isinstance(transform, Pad | Mixup):
            raise ConfigError(
                f"transforms.{name} would {'pad' if type(transform) is Pad else 'mix'} only a "
                "part of each batch.\n"
                "Move it to the transforms of all sources."
            )
        if runs:
            own[f"{where}.transforms.{name}"] = Configured(transform, section)
    return own


def has_chat(transforms: Transforms) -> bool:
    return any(isinstance(each.instance, Chat) for each in for_all_sources(transforms).values())


def for_source(transforms: Transforms, number: int) -> Transforms:
    """All that the samples of one source go through."""
    return dict(_spelled_out(transforms, slice(number, number + 1)))


def for_all_sources(transforms: Transforms) -> Transforms:
    """To look at, and not to run. Those within views come too."""
    return dict(_with_those_of_views(_spelled_out(transforms, slice(None))))


def _with_those_of_views(
    transforms: Iterable[tuple[str, Configured]],
) -> Iterator[tuple[str, Configured]]:
    for name, each in transforms:
        yield name, each
        if isinstance(each.instance, ViewMaker):
            inner = each.instance.transforms.items()
            yield from _with_those_of_views((f"{name}/{key}", own) for key, own in inner)


def _spelled_out(transforms: Transforms, sources: slice) -> Iterator[tuple[str, Configured]]:
    for name, each in transforms.items():
        if isinstance(each.instance, SourceTransforms):
            yield from (item for own in each.instance.by_source[sources] for item in own.items())
        else:
            yield name, each
