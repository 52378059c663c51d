"""Which columns of a table become fields, and of what type."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pipelines.core.errors import ConfigError, DataError, quoted, suggest
from pipelines.core.name_patterns import names_matching
from pipelines.core.protocols import Columns
from pipelines.sources.tables.cell_types import Converter, TypeName, UnreadableCell
from pipelines.sources.tables.dialect import Dialect
from pipelines.sources.tables.number_blocks import FEWEST_COLUMNS, NumberBlock
from pipelines.sources.tables.table import find_columns
from pipelines.sources.toolkit.renaming import refuse_repeats


@dataclass(frozen=True)
class ColumnOptions:
    """Their keys are the names of columns in the files, or patterns."""

    columns: dict[str, str]
    """With the names of their fields. Empty for all."""
    types: dict[str, TypeName]
    fill: dict[str, bool | int | float]


class ChosenColumns:
    """The wanted columns among those that the table at `path` has."""

    def __init__(self, wanted: ColumnOptions, columns: list[str], path: str) -> None:
        typed = _find(wanted.types, columns, "types", path)
        named = _find(wanted.columns, columns, "columns", path)
        filled = _find(wanted.fill, columns, "fill", path)
        self.positions = list(named or range(len(columns)))
        # A column takes the spelling that the config gives it.
        spellings = {at: found.spelling for at, found in (typed | named).items()}
        self._old_names = [spellings.get(at, columns[at]) for at in self.positions]
        new_names = {at: _new_name(found, wanted.columns) for at, found in named.items()}
        self.names = list(new_names.values()) or self._old_names
        refuse_repeats(self.names)
        self._converters: list[Converter | None] = []
        for at, name in zip(self.positions, self._old_names, strict=True):
            kind = wanted.types[typed[at].key] if at in typed else "str"
            # A pattern fills only the columns that have a type.
            has_fill = at in filled and not (kind == "str" and filled[at].is_pattern)
            fill = wanted.fill[filled[at].key] if has_fill else None
            self._converters.append(_converter(name, kind, fill))

    def number_blocks(self) -> list[NumberBlock]:
        """The columns that are worth reading together."""
        places = defaultdict[np.dtype[Any], list[int]](list)
        for at, converter in enumerate(self._converters):
            if converter and converter.dtype.kind != "b":
                places[converter.dtype].append(at)
        return [NumberBlock(*each) for each in places.items() if len(each[1]) >= FEWEST_COLUMNS]

    def typed(self, columns: list[Any], dialect: Dialect, locate: Callable[[int], str]) -> Columns:
        """`locate` gives the place of the row at a position. A column may be an array already."""
        typed: Columns = {}
        each = zip(self.names, self._old_names, self._converters, columns, strict=True)
        for field, name, converter, cells in each:
            if converter is None or type(cells) is not list:
                typed[field] = cells
                continue
            try:
                typed[field] = converter.convert(cells, decimal_comma=dialect.delimiter == ";")
            except UnreadableCell as error:
                cell, article = cells[error.position], "an" if converter.dtype.kind == "i" else "a"
                raise DataError(
                    f'{locate(error.position)}, column "{name}": '
                    f"{quoted(cell) if cell.strip() else 'an empty cell'} is not {article} "
                    f"{converter.dtype}.\n"
                    f"Fix the line, drop source.types.{name}, set source.fill.{name}, or pass "
                    "loader.on_error=skip."
                ) from None
        return typed


class _Naming(NamedTuple):
    """How an option names a column."""

    key: str
    spelling: str
    is_pattern: bool


def _find(keys: Collection[str], columns: list[str], option: str, path: str) -> dict[int, _Naming]:
    """By position. A column's own name wins over a pattern, and a pattern over an earlier one."""
    found: dict[int, _Naming] = {}
    position_of = {name: at for at, name in enumerate(columns)}
    for key, at in zip(keys, find_columns(keys, columns), strict=True):
        if at is not None:
            found[at] = _Naming(key, key, False)
            continue
        if not (matching := names_matching(key, columns)):
            raise ConfigError(
                f'source.{option}: {path} has no column "{key}". {suggest(key, columns)}\n'
                "If the file has no header, name its columns with source.names=[NAME,...]."
            )
        for name in matching:
            if (earlier := found.get(position_of[name])) is None or earlier.is_pattern:
                found[position_of[name]] = _Naming(key, name, True)
    return found


def _new_name(found: _Naming, new_names: dict[str, str]) -> str:
    return found.spelling if new_names[found.key] == found.key else new_names[found.key]


def _converter(name: str, kind: TypeName, fill: float | None) -> Converter | None:
    if kind == "str" and fill is not None:
        raise ConfigError(
            f"source.fill.{name} is for a typed column.\nSet source.types.{name} too."
        )
    try:
        return None if kind == "str" else Converter(kind, fill)
    except UnreadableCell:
        raise ConfigError(
            f"source.fill.{name} is {fill}.\nGive a value that fits {kind}."
        ) from None
