"""The `tsv` and `csv` sources."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pydantic

from pipelines.components.options import Positive
from pipelines.components.registry import register
from pipelines.core.columns import merged
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError
from pipelines.core.protocols import BuiltIn, Columns, Indices
from pipelines.core.work import Work
from pipelines.sources.file_source import FileSource, file_facts
from pipelines.sources.folder_doubts import doubt_choice_of_files
from pipelines.sources.split_files import of_the_split
from pipelines.sources.tables.cell_types import TypeName
from pipelines.sources.tables.column_choice import ChosenColumns, ColumnOptions
from pipelines.sources.tables.dialect import WHITESPACE, Dialect, Quoting, spelled
from pipelines.sources.tables.head import TableOptions
from pipelines.sources.tables.piped import PipedTable
from pipelines.sources.tables.table import Table
from pipelines.sources.toolkit.renaming import field_names
from pipelines.storage import store_for
from pipelines.storage.cache.copies import MAX_UNPACKED_GB
from pipelines.storage.compression import compressed_or_not
from pipelines.storage.listing import list_files
from pipelines.storage.pipes import Pipe, is_pipe

MAX_ROW_BYTES = 64 << 20


def _table_format(usual_delimiter: str, *suffixes: str) -> Callable[..., Any]:
    def open_table(
        context: Context,
        path: str | list[str],
        columns: list[str] | dict[str, str | None] | None = None,
        types: dict[str, TypeName | None] | None = None,
        fill: dict[str, bool | int | float] | None = None,
        names: list[str] | None = None,
        delimiter: str | None = None,
        quoting: Quoting = "auto",
        encoding: str | None = None,
        first_line: Positive | None = None,
        max_row_bytes: Positive = MAX_ROW_BYTES,
        max_unpacked_gb: pydantic.PositiveFloat = MAX_UNPACKED_GB,
        max_columns: Positive | None = None,
        first_column: str | None = None,
        by_split: bool | None = None,
        root: str | None = None,
    ) -> "TableSource | PipedTable":
        """The rows of delimited text. Cells are text unless `types` says otherwise."""
        for option, given in (("columns", columns), ("names", names)):
            if given is not None and (not given or len(set(given)) < len(given)):
                raise ConfigError(f"source.{option} is {given}.\nList each column once.")
        if max_columns and quoting == "csv":
            raise ConfigError(
                "source.max_columns takes the rest of a line as it stands, quotes included.\n"
                "Leave out either it or source.quoting=csv."
            )
        options = TableOptions(
            usual_delimiter,
            _named_delimiter(delimiter),
            quoting,
            names,
            first_line,
            max_row_bytes,
            context.skips_bad_samples,
            max_columns,
            first_column,
        )
        typed = {name: kind for name, kind in (types or {}).items() if kind is not None}
        wanted = ColumnOptions(
            field_names(columns, types=typed, fill=fill or {}), typed, fill or {}
        )
        if is_pipe(path) and root is None:
            return PipedTable(Pipe(str(path), encoding), options, wanted, context)
        listing = list_files(
            store_for(context),
            path,
            compressed_or_not(suffixes),
            option="source.path",
            root=root,
            progress=context.progress,
        )
        doubt_choice_of_files(listing, context, "source.path")
        listing = of_the_split(listing, context, "source.path", by_split)
        table = Table(listing.paths, options, encoding, context, max_unpacked_gb)
        return TableSource(table, wanted, listing.passed_over)

    return open_table


register.source("tsv")(_table_format("\t", ".tsv", ".tab"))
register.source("csv")(_table_format(",", ".csv"))


class TableSource(FileSource, BuiltIn):
    work = Work.LIGHT

    def __init__(self, table: Table, wanted: ColumnOptions, passed_over: int) -> None:
        self._table, first = table, table.files.paths[0]
        table.tell_assumptions()
        if not table.columns:
            raise DataError(f"{first} is empty.\nSet source.path to a table with rows.")
        self._chosen = ChosenColumns(wanted, table.columns, first)
        kept = [table.columns[at] for at in self._chosen.positions]
        self._column_reader = table.select(kept, exactly=not wanted.columns)
        self._blocks = self._chosen.number_blocks()

        filled = [facts for facts in table.file_facts if facts.columns]
        about = {
            "delimiter": _all_of(spelled(facts.dialect.delimiter) for facts in filled),
            "quoting": _all_of(facts.quoting for facts in filled) or "none",
            "encoding": _all_of(table.encodings),
            "blank rows": sum(facts.blank_rows for facts in filled),
        }
        super().__init__(table.files, table.numbering, file_facts(table.files, passed_over) | about)

    def read(self, indices: Indices) -> Columns:
        indices = np.asarray(indices, np.int64)
        groups = self._column_reader.read(indices, self._blocks)
        parts = [self._typed(indices[at], dialect, cells) for at, dialect, cells in groups]
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(np.concatenate([at for at, _, _ in groups]))
        return {name: merged([part[name] for part in parts], order) for name in parts[0]}

    def _typed(self, indices: Indices, dialect: Dialect, columns: list[Any]) -> Columns:
        return self._chosen.typed(columns, dialect, lambda at: self.locate(int(indices[at])))

    def read_ahead(self, indices: Indices) -> None:
        self._table.prefetch(indices)

    def release_files(self) -> None:
        self._table.release_files()

    def locate(self, index: int) -> str:
        return self._table.locate(index)


def _named_delimiter(delimiter: str | None) -> str | None:
    if delimiter == "whitespace":
        return WHITESPACE
    if delimiter in ("\\t", "tab"):
        return "\t"
    if delimiter is None or (
        len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n'
    ):
        return delimiter
    raise ConfigError(
        f'source.delimiter is {delimiter!r}.\nGive one ASCII character, or "tab" or "whitespace".'
    )


def _all_of(values: Iterable[str]) -> str:
    return " and ".join(sorted(set(values) - {""}))
