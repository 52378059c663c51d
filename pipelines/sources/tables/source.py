"""The `tsv` and `csv` sources."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pydantic

from pipelines.errors import ConfigError, DataError, quoted, suggest
from pipelines.options import Positive
from pipelines.protocols import Column, Columns, Context, Indices, Work
from pipelines.registry import register
from pipelines.sources.tables.dialect import Dialect, Quoting
from pipelines.sources.tables.head import Format
from pipelines.sources.tables.table import Table, find_column
from pipelines.sources.tables.values import Converter, TypeName, UnreadableCell
from pipelines.storage.copies import MAX_UNPACKED_GB
from pipelines.storage.listing import list_files
from pipelines.storage.text import PACKED_SUFFIXES

MAX_ROW_BYTES = 64 << 20


@register.source("tsv")
class Tsv:
    """The rows of tab-separated files. Cells are text unless `types` says otherwise."""

    work = Work.LIGHT
    _delimiter = "\t"
    _suffixes: tuple[str, ...] = (".tsv", ".tab")

    def __init__(
        self,
        context: Context,
        path: str | list[str],
        columns: list[str] | None = None,
        types: dict[str, TypeName | None] | None = None,
        fill: dict[str, bool | int | float] | None = None,
        names: list[str] | None = None,
        delimiter: str | None = None,
        quoting: Quoting = "auto",
        encoding: str | None = None,
        first_line: Positive | None = None,
        max_row_bytes: Positive = MAX_ROW_BYTES,
        max_unpacked_gb: pydantic.PositiveFloat = MAX_UNPACKED_GB,
    ) -> None:
        for option, given in (("columns", columns), ("names", names)):
            if given is not None and (not given or len(set(given)) < len(given)):
                raise ConfigError(f"source.{option} is {given}.\nList each column once.")
        delimiter = _one_character(delimiter)
        form = Format(
            self._delimiter,
            delimiter,
            quoting,
            names,
            first_line,
            max_row_bytes,
            context.skips_bad_samples,
        )
        suffixes = tuple(
            kind + packing for packing in ("", *PACKED_SUFFIXES) for kind in self._suffixes
        )
        listing = list_files(path, suffixes, option="source.path", progress=context.progress)
        self._table = table = Table(listing.paths, form, encoding, context, max_unpacked_gb)
        table.tell_assumptions()
        if not table.columns:
            raise DataError(f"{listing.paths[0]} is empty.\nSet source.path to a table with rows.")
        self.file_sizes = table.numbering.file_sizes

        # A column takes the spelling that the config gives it.
        typed = {name: kind for name, kind in (types or {}).items() if kind is not None}
        spellings = self._positions(typed, "types") | self._positions(columns or [], "columns")
        kept = list(self._positions(columns, "columns") if columns else range(len(table.columns)))
        self._names = [spellings.get(at, table.columns[at]) for at in kept]
        self._selection = table.select([table.columns[at] for at in kept], exactly=not columns)
        kinds = {at: typed[name] for at, name in self._positions(typed, "types").items()}
        fills = {at: (fill or {})[name] for at, name in self._positions(fill or {}, "fill").items()}
        self._converters = [
            _converter(name, kinds.get(at, "str"), fills.get(at))
            for at, name in zip(kept, self._names, strict=True)
        ]

        filled = [facts for facts in table.file_facts if facts.columns]
        self.facts = {
            "files": len(listing.paths),
            "files passed over": listing.passed_over,
            "delimiter": _all_of(repr(facts.dialect.delimiter) for facts in filled),
            "quoting": _all_of(facts.quoting for facts in filled) or "none",
            "encoding": _all_of(table.encodings),
            "blank rows": sum(facts.blank_rows for facts in filled),
        }

    def _positions(self, names: Iterable[str], option: str) -> dict[int, str]:
        positions = {}
        for name in names:
            at = find_column(name, self._table.columns)
            if at is None:
                raise ConfigError(
                    f'source.{option}: {self._table.files.paths[0]} has no column "{name}". '
                    f"{suggest(name, self._table.columns)}\n"
                    "If the file has no header, name its columns with source.names=[NAME,...]."
                )
            positions[at] = name
        return positions

    def __len__(self) -> int:
        return self._table.numbering.size

    def read(self, indices: Indices) -> Columns:
        indices = np.asarray(indices, np.int64)
        groups = self._selection.read(indices)
        parts = [self._typed(indices[at], dialect, cells) for at, dialect, cells in groups]
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(np.concatenate([at for at, _, _ in groups]))
        return {name: _merged([part[name] for part in parts], order) for name in self._names}

    def _typed(self, indices: Indices, dialect: Dialect, columns: list[list[str]]) -> Columns:
        typed: Columns = {}
        for name, converter, cells in zip(self._names, self._converters, columns, strict=True):
            if converter is None:
                typed[name] = cells
                continue
            try:
                typed[name] = converter.convert(cells, decimal_comma=dialect.delimiter == ";")
            except UnreadableCell as error:
                cell, article = cells[error.position], "an" if converter.dtype.kind == "i" else "a"
                raise DataError(
                    f'{self.locate(int(indices[error.position]))}, column "{name}": '
                    f"{quoted(cell) if cell.strip() else 'an empty cell'} is not {article} "
                    f"{converter.dtype}.\n"
                    f"Fix the line, drop source.types.{name}, set source.fill.{name}, or pass "
                    "loader.on_error=skip."
                ) from None
        return typed

    def read_ahead(self, indices: Indices) -> None:
        self._table.announce(indices)

    def signature(self) -> Any:
        return self._table.files.signature

    def locate(self, index: int) -> str:
        return self._table.locate(index)

    def fingerprint(self) -> Any:
        return self._table.files.fingerprint()


@register.source("csv")
class Csv(Tsv):
    """The rows of comma-separated files. Cells are text unless `types` says otherwise."""

    _delimiter = ","
    _suffixes = (".csv",)


def _one_character(delimiter: str | None) -> str | None:
    if delimiter in ("\\t", "tab"):
        return "\t"
    if delimiter is None or (
        len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n'
    ):
        return delimiter
    raise ConfigError(f'source.delimiter is {delimiter!r}.\nGive one ASCII character, or "tab".')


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


def _merged(parts: list[Column], order: Indices) -> Column:
    if not isinstance(parts[0], list):
        return np.concatenate(parts)[order]
    cells = [cell for part in parts for cell in part]
    return [cells[at] for at in order.tolist()]


def _all_of(values: Iterable[str]) -> str:
    return " and ".join(sorted(set(values) - {""}))
