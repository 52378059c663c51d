"""The `decode` section: a decoder for each field, and then a step for each over a source."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pipelines.decode_step  # noqa: F401  (importing registers the built-in decoders)
from pipelines.components.configured import Configured
from pipelines.components.options import instantiate
from pipelines.components.registry import DECODERS
from pipelines.config.settings import DecodeSettings
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, about_source_at
from pipelines.core.protocols import optional
from pipelines.core.urls import is_web
from pipelines.decode_step.contents import ContentFinder
from pipelines.decode_step.field_decoder import DecodeEntry, FieldDecoder
from pipelines.decode_step.field_paths import is_within
from pipelines.decoders.boxes import BoxDecoder
from pipelines.decoders.masks import MaskDecoder
from pipelines.decoders.pictures import ImageDecoder
from pipelines.sources.resolved import ResolvedSource
from pipelines.storage import store_for


class Decoding:
    def __init__(self, sections: Mapping[str, Any] | None, context: Context) -> None:
        given = {name: each for name, each in (sections or {}).items() if each is not None}
        self._sections = given
        self._entries = [_entry(name, each, context) for name, each in given.items()]
        self._steps: dict[ResolvedSource, list[FieldDecoder]] = {}
        self.fields = list(given)
        """Those that it makes or replaces."""
        decoders = [entry.decoder for entry in self._entries]
        if any(isinstance(each, MaskDecoder | BoxDecoder) for each in decoders):
            for decoder in decoders:
                if isinstance(decoder, ImageDecoder):
                    decoder.expect_annotations()

    @property
    def files_read(self) -> frozenset[str]:
        """The fields that a source is to leave as bytes or paths."""
        return frozenset(entry.reads for entry in self._entries if not entry.takes_values)

    def steps(
        self, source: ResolvedSource, making: Iterable[str] | None = None
    ) -> dict[str, Configured]:
        """They go before the transforms. With `making`, only those that these fields need."""
        # All passes share them, since a step's signature takes a look at every file.
        if source not in self._steps:
            self._steps[source] = _steps_over(source, self._entries)
        steps, wanted = self._steps[source], set(self.fields if making is None else making)
        needed = {each for step in steps if step.field in wanted for each in (step, *step.earlier)}
        return {
            f"decode.{step.field}": Configured(step, {"field": step.field, **section})
            for step, section in zip(steps, self._sections.values(), strict=True)
            if step in needed
        }


def _steps_over(source: ResolvedSource, entries: list[DecodeEntry]) -> list[FieldDecoder]:
    steps: list[FieldDecoder] = []
    for entry in entries:
        maker = next((each for each in steps[::-1] if is_within(entry.reads, each.field)), None)
        steps.append(FieldDecoder(entry, source, [*maker.earlier, maker] if maker else []))
    return steps


def _entry(field: str, section: Mapping[str, Any], context: Context) -> DecodeEntry:
    where = f"decode.{field}"
    shared = {key: section[key] for key in DECODERS.shared_keys if key in section}
    settings = instantiate(DecodeSettings, DecodeSettings.renamed(shared), where)
    options = {key: value for key, value in section.items() if key not in shared}
    if not (options.get("type") or options.get("_target_") or field in DECODERS.factories):
        raise ConfigError(
            f"{where} needs a type, since no decoder has the name of that field.\n"
            f"Set {where}.type to one of: {', '.join(sorted(DECODERS.factories))}."
        )
    inner = f"{where}.source"
    try:
        decoder = DECODERS.create(
            options, where, replace(context, _source_key=inner), default=field
        )
    except (ConfigError, DataError) as error:  # of a source within it
        raise type(error)(about_source_at(inner, str(error))) from error.__cause__
    if not (callable(decoder) or optional(decoder, "decode_batch")):
        raise ConfigError(
            f"{where}: a {type(decoder).__name__} cannot be called.\n"
            "Give it a method __call__(self, content) that returns the value."
        )
    reads, store = settings.reads or field, store_for(context)
    # A web server need not have a page for a folder.
    if (
        settings.root is not None
        and not is_web(settings.root)
        and store.kind(store.absolute(settings.root)) != "folder"
    ):
        raise ConfigError(
            f"{where}.root: {store.absolute(settings.root)} is no folder.\n"
            f'Give the folder at which the paths in "{reads}" start.'
        )
    finder = ContentFinder(store, settings.root, settings.suffix, reads, where)
    return DecodeEntry(field, reads, decoder, finder, context)
