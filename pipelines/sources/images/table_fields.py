"""Further columns of the table of labels, as fields."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError
from pipelines.core.protocols import Columns, Indices
from pipelines.sources.images.label_tables import LabelTable, as_source
from pipelines.sources.images.labels import MatchedRows
from pipelines.sources.images.options import LabelOptions


class TableFields:
    """They are read batch by batch, by the source for the table's format."""

    def __init__(
        self,
        found: tuple[LabelTable, MatchedRows] | None,
        options: LabelOptions,
        pictures: Iterable[int],
        taken: set[str],
        context: Context,
    ) -> None:
        """`taken` are the fields that the source has already."""
        if found is None:
            raise ConfigError(
                "source.columns needs a table, and no metadata.csv, metadata.jsonl or "
                "metadata.parquet lies beside the images.\n"
                "Name the table in source.labels, or pass source.columns=null."
            )
        (table, rows), wanted = found, options.columns or []
        if rows.further:
            _, row = rows.further[0]
            raise DataError(
                f"{table.locate(row)}: {table.names[row]} has a second row.\nFor a sample of each "
                "row, make the table the source, with "
                f"decode: {{image: {{from: {table.name_column}}}}}."
            )
        names = table.columns if wanted == "all" else wanted
        known = [
            n if n in table.columns else table.column_named(n, "source.columns") for n in names
        ]
        self._source = as_source(table.path, options.encoding, context)
        if self._source.size != len(table.names) or not {*known} <= {
            *self._source.read(np.arange(1))
        }:
            raise ConfigError(
                f"source.columns needs a CSV or TSV file with a header, JSON lines or Parquet, "
                f"which {table.path} is not.\nList its columns in source.label_column instead."
            )
        self._names = [name for name in known if name not in taken]
        self._rows = np.array([rows.first[number] for number in pictures], np.int64)
        self.folder = os.path.dirname(table.path)
        self.types = {n: kind for n, kind in self._source.field_types.items() if n in self._names}

    def read(self, indices: Indices) -> Columns:
        columns = self._source.read(self._rows[indices])
        return {name: columns[name] for name in self._names}

    def signature(self) -> Any:
        return self._names, self._source.instance.signature()

    def release_files(self) -> None:
        self._source.release_files()
