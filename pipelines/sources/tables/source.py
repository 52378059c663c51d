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
        """Rows of a TSV or CSV file. Cells are text unless `types` says otherwise.

        ```yaml
        source: {type: csv, path: houses.csv, types: {price: float32, "x*": float32}}
        ```

        One scan checks every row and stores 16 bytes for each. After it the table has a length and
        a true shuffle, and its text is never held in memory. In order, it is read in chunks of 4
        MiB.

        - In `columns`, `types` and `fill`, a pattern such as `pixel*` or a range such as
          `pixel0..pixel783` names many columns. A column's own name wins.
        - Text stays as written: `NA`, `null`, `007` and a space after the delimiter.
        - A typed cell may have spaces, `1e5`, and in a file with semicolons a decimal comma. A
          number beyond its type's range is unreadable. A float type rounds, so give long ids an
          integer type.
        - `quoting: auto` looks at the whole of each file. It takes CSV quoting if the file is
          well-formed that way, and else plain quotes if every line then has the right number of
          cells. A TSV that is well-formed both ways, with different numbers of rows, is an error
          that asks which.
        - Lines may end in LF, CRLF or CR. Rows of nothing but delimiters are left out and counted.
          Empty trailing columns are dropped. There are no comment lines, but `first_line` skips any
          at the top.
        - Title lines above the header are left out, with a warning unless they only count the rows.
        - A repeated column name becomes `name_2`, and a missing one `column_N`.
        - Several files may differ in dialect and in the order of their columns.

        It warns of each guess until the option that settles it is set: a header that looks like
        data, or a first row that looks like a header or a comment (`first_line`, `names`); two
        delimiters that fit, or one column that seems aligned by spaces (`delimiter`); a TSV that
        loses quotes it did not need, or a CSV that keeps its quotes because of one malformed line
        (`quoting`); a repeated or missing name (`names`, `first_column`). It also warns of a row
        that repeats the header, as in files joined with `cat`.

        Args:
            path: A file, folder, glob or list of them, or `-` for standard input. In a folder,
                `tsv` takes `.tsv` and `.tab`, and `csv` takes `.csv`. They may be compressed.
            root: The folder at which relative paths start.
            columns: The columns to keep, by default all. `{old: new}` renames them too, and `"*":
                null` in it keeps the rest. Case and spaces in names do not matter.
            types: `{name: type}`, with `bool`, `int8` to `int64`, `uint8` to `uint64`, `float16` to
                `float64`, `int`, `float` or `str`.
            fill: `{name: value}` for empty or unreadable cells of a typed column, which are
                otherwise errors.
            names: The column names of a file without a header. Without it, the first line is the
                header. A last name of `...` stands for any further columns.
            by_split: `true` takes only the files that have the split in their path, and `false`
                all.
            delimiter: One character, `tab`, or `whitespace` for columns aligned by runs of spaces
                and tabs. By default it is detected from a `sep=` line, or among tab, comma,
                semicolon and bar.
            quoting: `csv` reads quotes as CSV does, and `none` as plain text.
            encoding: By default UTF-8. A byte order mark wins. Other encodings are converted once
                into the cache.
            first_line: The line number of the header, or with `names` of the first row. By default
                it is detected.
            max_columns: The last of so many columns takes the rest of the line, and quotes are
                plain text. With `delimiter: whitespace`, 2 reads lines such as `84-0000 GO DO YOU
                HEAR`.
            first_column: A name for the first column if the header lacks one, as in R's tables and
                CelebA's attributes.
            max_row_bytes: Refuses a longer row, or a quote that stays open for longer.
            max_unpacked_gb: Refuses a compressed file that unpacks to more.
        """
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
