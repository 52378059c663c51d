"""The samples of a batch as a condition sees them: decoded and measured only where it asks."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from pipelines.assembly.lengths import length_of
from pipelines.core.columns import owned, taken
from pipelines.core.deferred import is_deferred, realised
from pipelines.core.errors import ConfigError, SampleError, suggest
from pipelines.core.protocols import Column, Columns, Indices
from pipelines.core.steps import AmongPositions, Step
from pipelines.decode_step.field_paths import field_with
from pipelines.transforms.chain import Chain

INDEX = "_index"


class Samples(Protocol):
    def values(self, name: str, rows: Indices) -> Column: ...

    def lengths(self, name: str, rows: Indices) -> Column: ...


@dataclass(frozen=True)
class KnownSamples:
    """A source's own answers, for which nothing is read."""

    columns: Columns
    known_lengths: dict[str, Indices]

    def values(self, name: str, rows: Indices) -> Column:
        return rows if name == INDEX else taken(self.columns[name], rows)

    def lengths(self, name: str, rows: Indices) -> Column:
        return self.known_lengths[name][rows]


@dataclass(frozen=True)
class Recipes:
    """How fields come about. Each chain is one step, so that a field can be seen in between."""

    decoding: dict[str, list[Chain]]
    """For each field that `decode` makes."""
    to_padding: list[Chain]
    """All steps before `pad`, if there is any transform among them."""
    for_text: list[Chain]
    """As many of those as may change a text."""
    steady: list[Chain]
    """Those of them that leave nothing to chance, for an array that is there before them."""


@dataclass(frozen=True)
class ReadSamples:
    columns: Columns
    step: Step
    seeded: bool
    recipes: Recipes

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys([*self.columns, *self.recipes.decoding]))

    def require(self, name: str) -> None:
        if name != INDEX and field_with(name, self.fields) is None:
            raise _no_field(name, self.fields)

    def values(self, name: str, rows: Indices) -> Column:
        if name == INDEX and name not in self.columns:
            return self.step.indices[rows]
        field = field_with(name, self.fields) or name
        # Of a file's path, only what `decode` makes of it has parts.
        is_own = name in self.columns or (
            field in self.columns
            and not any(isinstance(each, str | bytes) for each in taken(self.columns[field], rows))
        )
        column = self._after([] if is_own else self.recipes.decoding.get(field, []), name, rows)
        assert column is not None
        with AmongPositions(rows):
            return realised({name: column})[name]

    def lengths(self, name: str, rows: Indices) -> Column:
        recipes, field = self.recipes, field_with(name, self.fields) or name
        column = self._after(recipes.decoding.get(field, []), name, rows)
        is_text = column is not None and all(each is None or type(each) is str for each in column)
        steps = recipes.for_text if is_text else recipes.steady
        if steps := recipes.to_padding if column is None else steps:
            known = np.ones(len(rows), bool) if column is None else _are_given(column)
            later = self._after(steps, name, rows[known]) if known.any() else []
            if later is not None:
                lengths = np.full(len(rows), math.nan)
                lengths[known] = _lengths_in(name, later, rows[known])
                return lengths
        if column is None:
            raise _no_field(name, self.fields)
        return np.array(_lengths_in(name, column, rows))

    def _after(self, steps: list[Chain], name: str, rows: Indices) -> Column | None:
        """The field as it last was, since a step may drop it."""
        field = field_with(name, self.columns)
        column = None if field is None else taken(self.columns[field], rows)
        with AmongPositions(rows):
            columns = {key: owned(taken(each, rows)) for key, each in self.columns.items() if steps}
            for chain in steps:
                columns = chain(columns, self.step.part(rows), self.seeded)
                if (now := field_with(name, columns)) is not None:
                    field, column = now, columns[now]
            return column if field is None or column is None else _parts(column, field, name)


class LazySample(Mapping[str, Any]):
    """What a `_target_` gets."""

    def __init__(self, samples: ReadSamples, position: int) -> None:
        self._samples, self._rows = samples, np.array([position])

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return owned(self._samples.values(name, self._rows))[0]

    def __contains__(self, name: object) -> bool:
        return name in self._samples.fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._samples.fields)

    def __len__(self) -> int:
        return len(self._samples.fields)


def _parts(column: Column, field: str, name: str) -> Column:
    """One that a sample lacks is null."""
    keys = name.removeprefix(field).split(".")[1:]
    if not keys:
        return column
    parts: list[Any] = []
    try:
        parts.extend(_part(value, keys) for value in column)
    except TypeError:
        raise SampleError(
            len(parts),
            f'subset.where: "{name}" asks for a part of what is no record or list.\n'
            f"Correct it or, for JSON text, set decode.{field}: {{type: json, inline: true}}.",
        ) from None
    return parts


def _part(value: Any, keys: list[str]) -> Any:
    for at, key in enumerate(keys):
        if isinstance(value, Mapping):
            value = value.get(key)
        elif value is None:
            return None
        elif isinstance(value, str | bytes) or is_deferred(value):
            raise TypeError
        elif key.isdecimal():
            value = value[int(key)] if int(key) < len(value) else None
        else:
            return [_part(item, keys[at:]) for item in value]
    return value


def _are_given(column: Column) -> Any:
    return np.array([value is not None for value in column], bool)


def _lengths_in(name: str, column: Column, rows: Indices) -> list[float]:
    lengths: list[float] = []
    try:
        for value in column:
            is_null = value is None or (isinstance(value, float) and math.isnan(value))
            lengths.append(math.nan if is_null else length_of(value))
    except TypeError:
        raise SampleError(
            int(rows[len(lengths)]),
            f'subset.where: "{name}" holds a single value, which has no length.\n'
            f"Write {name} in place of len({name}).",
        ) from None
    return lengths


def _no_field(name: str, fields: list[str]) -> ConfigError:
    return ConfigError(
        f'subset.where: there is no field "{name}". {suggest(name, map(str, fields))}\n'
        f"If it is text, put it in quotes: '{name}'. Put a field's name in backticks if it has "
        "spaces or signs."
    )
