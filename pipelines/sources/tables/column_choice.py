"""Which columns of a table become fields, and of what type."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from pipelines.core.errors import ConfigError, DataError, quoted, suggest
from pipelines.core.protocols import Columns
from pipelines.sources.tables.cell_types import Converter, TypeName, UnreadableCell
from pipelines.sources.tables.dialect import Dialect
from pipelines.sources.tables.table import find_columns


@dataclass(frozen=True)
class ColumnOptions:
    columns: list[str] | None
    types: dict[str, TypeName]
    fill: dict[str, bool | int | float]


class ChosenColumns:
    """The wanted columns among those that the table at `path` has."""

    def __init__(self, wanted: ColumnOptions, columns: list[str], path: str) -> None:
        def positions(names: Collection[str], option: str) -> dict[int, str]:
            return _positions(names, columns, option, path)

        typed, named = positions(wanted.types, "types"), positions(wanted.columns or [], "columns")
        self.positions = list(named or range(len(columns)))
        # A column takes the spelling that the config gives it.
        spellings = typed | named
        self.names = [spellings.get(at, columns[at]) for at in self.positions]
        kinds = {at: wanted.types[name] for at, name in typed.items()}
        fills = {at: wanted.fill[name] for at, name in positions(wanted.fill, "fill").items()}
        self._converters = [
            _converter(name, kinds.get(at, "str"), fills.get(at))
            for at, name in zip(self.positions, self.names, strict=True)
        ]

    def typed(
        self, columns: list[list[str]], dialect: Dialect, locate: Callable[[int], str]
    ) -> Columns:
        """`locate` gives the place of the row at a position."""
        typed: Columns = {}
        for name, converter, cells in zip(self.names, self._converters, columns, strict=True):
            if converter is None:
                typed[name] = cells
                continue
            try:
                typed[name] = converter.convert(cells, decimal_comma=dialect.delimiter == ";")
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


def _positions(
    names: Collection[str], columns: list[str], option: str, path: str
) -> dict[int, str]:
    positions = {}
    for name, at in zip(names, find_columns(names, columns), strict=True):
        if at is None:
            raise ConfigError(
                f'source.{option}: {path} has no column "{name}". {suggest(name, columns)}\n'
                "If the file has no header, name its columns with source.names=[NAME,...]."
            )
        positions[at] = name
    return positions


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
