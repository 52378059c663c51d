"""The `mix` source: several sources laid end to end. The plan draws from them by weight."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pydantic

from pipelines.components.options import Positive, takes_option
from pipelines.components.registry import SOURCES, register
from pipelines.components.targets import resolve
from pipelines.config.settings import Live
from pipelines.core.columns import as_numbers, is_numeric, merged
from pipelines.core.context import Context
from pipelines.core.deferred import holds_deferred, realised
from pipelines.core.errors import (
    ConfigError,
    DataError,
    SampleError,
    about_source_at,
    listed,
)
from pipelines.core.number_types import widened, wider_type
from pipelines.core.protocols import BuiltIn, Column, Columns, Indices
from pipelines.core.sample_structure import SampleStructure
from pipelines.core.steps import AmongPositions
from pipelines.sources.creation import make_source
from pipelines.sources.mix_stages import Weights, checked_stages, weights_of
from pipelines.sources.numbering import Numbering
from pipelines.sources.resolved import ResolvedSource

_SAMPLES_TRIED_FOR_FIELDS = 8


@register.source("mix")
class Mix(BuiltIn):
    """Draws from several sources by weight.

    ```yaml
    source:
      type: mix
      sources:
        web: {type: jsonl, path: web, columns: [text]}
        code: {type: parquet, path: code, columns: {content: text}}
      weights: {web: 0.8, code: 0.2}
    ```

    A source is used up before any of its samples repeats. The order, changing the weights during a
    run, shares of tokens and the limits are in docs/reference/mixing.md.

    Args:
        sources: A `source` section for each name, or in Python an object. Each may have
            `transforms` of its own, after which all need the same fields and classes.
        weights: The proportions, on any scale. By default they are the sources' sizes. A list of
            names draws only those, by their sizes.
        temperature: In place of numbers for `weights`, each source's size to the power 1/T. Above 1
            evens them out.
        size: The draws in an epoch, by default as many as the weighted sources have samples.
        by: What the weights count: samples, which is the default, or tokens.
        stages: Later weights, as a list of `{at: DRAWS, weights: {...}}`.
    """

    def __init__(
        self,
        context: Context,
        sources: dict[str, Any],
        weights: Weights | None = None,
        temperature: pydantic.PositiveFloat | None = None,
        size: Positive | None = None,
        by: Literal["samples", "tokens"] | None = None,
        stages: list[dict[str, Any]] | None = None,
    ) -> None:
        self.names = [name for name, section in sources.items() if section is not None]
        self.stages = checked_stages(self.names, list(sources), weights, temperature, stages or [])
        """The first has `weights`, and begins at 0."""
        self.weights, self.temperature, self.size, self.by = weights, temperature, size, by
        self.first_weights = weights_of(self.names, self.stages[0].weights)
        sections = {name: _without_transforms(name, sources[name]) for name in self.names}
        self.parts = [_made(name, section, context) for name, (section, _) in sections.items()]
        self.transforms = [transforms for _, transforms in sections.values()]
        """The section of each source's own. With any, fields need agree only after those."""
        self._compares_fields = not any(self.transforms)
        self._numbering = Numbering(np.array([part.size for part in self.parts]))
        self.work = max(part.capabilities.work for part in self.parts)
        # Otherwise a picture would be decoded in one way or another, depending on its batch.
        self._stays_deferred = len({type(part.instance) for part in self.parts}) == 1
        self.facts = {name: part.size for name, part in zip(self.names, self.parts, strict=True)}
        self.classes = self._common_classes()
        self._first: tuple[str, list[str]] | None = None
        self._types: dict[str, np.dtype[Any]] = {}
        self._widened: dict[str, np.dtype[Any]] = {}
        """For each field whose type differs between the sources, the one that all get."""
        self._seen: dict[int, tuple[bool, dict[str, Any]]] = {}
        """Of each source that was looked at: whether it has deferred values, and its types."""
        for number, part in enumerate(self.parts):
            if not part.capabilities.makes_items:
                self._look_at(number)

    def __len__(self) -> int:
        return self._numbering.size

    def origins(self, indices: Indices) -> tuple[Indices, Indices]:
        """The source of each sample, and its number there."""
        return self._numbering.locate(np.asarray(indices, np.int64))

    def read(self, indices: Indices) -> Columns:
        return realised(self.read_deferred(indices))

    def read_deferred(self, indices: Indices) -> Columns:
        numbers, inner = self.origins(indices)
        parts = []
        for number in np.unique(numbers).tolist():
            positions = np.flatnonzero(numbers == number)
            with AmongPositions(positions):
                parts.append(self._made_alike(self._read_from(number, inner[positions])))
        order = np.argsort(np.argsort(numbers, kind="stable"))
        shared = [name for name in parts[0] if all(name in part for part in parts)]
        return {name: merged([part[name] for part in parts], order) for name in shared}

    def _made_alike(self, columns: Columns) -> Columns:
        columns = columns if self._stays_deferred else realised(columns)
        return columns | {
            name: _widened(name, columns[name], dtype)
            for name, dtype in self._widened.items()
            if name in columns
        }

    def _read_from(self, number: int, indices: Indices) -> Columns:
        columns = self.parts[number].read(indices)
        if self._first is None:
            self._first = self.names[number], list(columns)
        if self._compares_fields:
            require_same_fields((self.names[number], list(columns)), self._first)
        return columns

    def _look_at(self, number: int) -> None:
        for index in range(min(self.parts[number].size, _SAMPLES_TRIED_FOR_FIELDS)):
            with suppress(DataError, SampleError):
                columns = self._read_from(number, np.array([index]))
                firsts = {name: as_numbers(each[0]) for name, each in realised(columns).items()}
                for name, first in firsts.items():
                    self._note_type(number, name, first)
                types = {name: first.dtype for name, first in firsts.items() if is_numeric(first)}
                self._seen[number] = any(map(holds_deferred, columns.values())), types
                return

    def changes_to(self, number: int) -> list[str]:
        """What tells a source's samples here from those that its options alone would give."""
        defers, types = self._seen.get(number, (True, {}))
        own = {n: new for n, new in self._widened.items() if self._compares_fields or n in types}
        changes = [f"{n}={new}" for n, new in own.items() if str(types.get(n)) != str(new)]
        if defers and not self._stays_deferred:
            changes.append("realised")
        if self.parts[number].options is None:  # an object, which has nothing but its name
            changes.append(self.names[number])
        return changes

    def _note_type(self, number: int, field: str, value: Any) -> None:
        if not ((is_numeric(value) and value.size) or isinstance(value, str)):
            return
        own = value.dtype if is_numeric(value) else np.dtype(str)
        known = self._types.setdefault(field, own)
        if (known.kind == "U") != (own.kind == "U"):
            if not self._compares_fields:
                return
            raise ConfigError(
                f'source.sources: "{field}" is {"text" if own.kind == "U" else "a number"} in '
                f'"{self.names[number]}", but not in the sources before it.\n'
                "Give it one type, with their option `types`."
            )
        if own != known:
            self._types[field] = self._widened[field] = wider_type(known, own)

    def _common_classes(self) -> list[str] | None:
        named = [part.classes for part in self.parts]
        known = [(name, each) for name, each in zip(self.names, named, strict=True) if each]
        for name, classes in known:
            if classes != known[0][1]:
                raise ConfigError(
                    f'source.sources: "{name}" and "{known[0][0]}" have different classes, so a '
                    "label would mean two things.\nGive each the same list with `classes`."
                )
        return known[0][1] if known else None

    @property
    def field_types(self) -> dict[str, Any]:
        types: dict[str, Any] = dict(self._widened)
        for part in self.parts:
            for name, own in part.field_types.items():
                known = types.get(name, own)
                is_list = own is list or known is list
                types[name] = list if is_list else wider_type(np.dtype(known), np.dtype(own))
        return types

    @property
    def structure(self) -> SampleStructure | None:
        return self.parts[0].structure

    def read_ahead(self, indices: Indices) -> None:
        numbers, inner = self.origins(indices)
        for number in np.unique(numbers).tolist():
            self.parts[number].read_ahead(inner[numbers == number])

    def folders_of(self, indices: Indices) -> list[str | None]:
        numbers, inner = self.origins(indices)
        folders = np.empty(len(numbers), object)
        for number in np.unique(numbers).tolist():
            folders[numbers == number] = self.parts[number].folders_of(inner[numbers == number])
        return list(folders)

    def locate(self, index: int) -> str:
        number, inner = self._numbering.locate_one(index)
        part = self.parts[number]
        place = part.place_of(inner)
        return place if part.capabilities.locates else f"{place} of {self.names[number]}"

    def fingerprint(self) -> Any:
        # Saved states hold this, with an empty list for a source that has none.
        return [
            (part.size, part.fingerprint() if part.capabilities.has_fingerprint else [])
            for part in self.parts
        ]


def _widened(name: str, column: Column, dtype: np.dtype[Any]) -> Column:
    """Python's numbers and lists stay as they are for the transforms. See `field_types`."""
    if isinstance(column, np.ndarray) and is_numeric(column):
        with suppress(SampleError):  # the sample is found below
            return widened(name, column, dtype, 0)
    values = list(column)
    for position, value in enumerate(values):
        if isinstance(value, np.ndarray | np.generic) and is_numeric(array := np.asanyarray(value)):
            values[position] = widened(name, array, dtype, position)[()]
    return values


def _made(name: str, section: Any, context: Context) -> ResolvedSource:
    live = section.value if isinstance(section, Live) else None
    if isinstance(live, str) or not (live is not None or isinstance(section, dict)):
        raise ConfigError(f"source.sources.{name} is no section.\nWrite {{type: ..., path: ...}}.")
    key = f"source.sources.{name}"
    try:
        made = make_source(section, live, replace(context, _source_key=key))
    except (ConfigError, DataError) as error:
        raise type(error)(about_source_at(key, str(error))) from error.__cause__
    if made.capabilities.is_stream or made.capabilities.is_mix:
        raise ConfigError(
            f"source.sources.{name} is a stream or a mix itself.\nList sources with a length."
        )
    return made


def _without_transforms(name: str, section: Any) -> tuple[Any, Any]:
    """A Dataset or a plugin that has an option of that name keeps it."""
    if not isinstance(section, dict) or "transforms" not in section:
        return section, None
    if target := section.get("_target_"):
        factory: Any = resolve(target, f"source.sources.{name}._target_")
    else:
        factory = SOURCES.factories.get(str(section.get("type")))
    if factory and takes_option(factory, "transforms"):
        return section, None
    options = {key: each for key, each in section.items() if key != "transforms"}
    return options, section["transforms"]


def require_same_fields(own: tuple[str, list[str]], other: tuple[str, list[str]]) -> None:
    """Each is a source's name with its fields."""
    if set(own[1]) != set(other[1]):
        raise ConfigError(
            f'source.sources: "{own[0]}" has the fields {listed(own[1])}, but "{other[0]}" has '
            f"{listed(other[1])}.\nGive all sources the same fields, with their options such as "
            "`columns`, or with a select in their own `transforms`."
        )
