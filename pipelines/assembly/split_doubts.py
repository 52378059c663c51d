"""Warns where `split` is unlikely to mean what the user thinks."""

import re

from pipelines.components.options import takes_option
from pipelines.components.registry import SOURCES
from pipelines.config.settings import Settings
from pipelines.core.context import Context
from pipelines.core.errors import quoted
from pipelines.sources.resolved import ResolvedSource
from pipelines.sources.split_names import spellings_of, usual_spelling


def doubt_split(settings: Settings, source: ResolvedSource, context: Context) -> None:
    split = settings.split
    if split == "train":
        return
    if usual_spelling(split) == "train":
        context.doubt(
            f"split is {quoted(split)}, which counts as evaluation: `shuffle: auto` does not "
            "shuffle, and transforms with `only: train` do not run.\nTo train, pass split=train. "
            f"If a path then matches nothing, write {split} in it in place of ${{split}}."
        )
    elif _ignores_split(settings, source):
        context.doubt(
            f"split is {quoted(split)}, but no file is named for it, so these may be the samples "
            "for training.\nTo hold some out, add subset.splits={train:0.9,val:0.1}. If these "
            "files are meant, pass source.by_split=false."
        )


def _ignores_split(settings: Settings, source: ResolvedSource) -> bool:
    """Only for sources with `by_split`, since the user needs a way to settle it."""
    options, subset = source.options or {}, settings.subset or {}
    factory = SOURCES.factories.get(str(options.get("type")))
    if not (factory and takes_option(factory, "by_split") and source.capabilities.locates):
        return False
    if options.get("by_split") is not None or any(map(subset.get, ("splits", "rows", "where"))):
        return False
    words = "|".join(map(re.escape, ("${split}", *spellings_of(settings.split))))
    named = re.compile(rf"(?<![a-z])(?i:{words})(?![a-z])")
    return not (named.search(str(options)) or named.search(source.place_of(0)))
