"""What lines and records have in common: spans of files, parsed one by one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pipelines.core.columns import to_columns
from pipelines.core.errors import ConfigError, DataError, SampleError, describe
from pipelines.core.protocols import Columns, Indices, Sample
from pipelines.sources.numbering import Numbering
from pipelines.sources.toolkit.plugin_source import PluginSource
from pipelines.storage.file_set import FileSet
from pipelines.storage.store import refuse_if_out_of_descriptors


class Spans(NamedTuple):
    """Where some samples lie in their files."""

    starts: Indices
    stops: Indices
    notes: list[Any]


class Parsed(PluginSource):
    """`files` are as the user knows them, and `readable` are their decompressed copies."""

    def __init__(
        self,
        files: FileSet,
        readable: FileSet,
        numbering: Numbering,
        parse: Callable[..., Sample],
        facts: dict[str, Any],
    ) -> None:
        super().__init__(files, numbering, facts, parse)
        self._reader = readable.reader

    def _spans(self, indices: Indices) -> Spans:
        raise NotImplementedError

    def _sample(self, data: bytes, note: Any) -> Sample:
        raise NotImplementedError

    def _all_at_once(self, records: list[bytes]) -> Columns | None:
        return None

    def locate(self, index: int) -> str:
        raise NotImplementedError

    def read(self, indices: Indices) -> Columns:
        indices = np.asarray(indices, np.int64)
        files, _ = self._numbering.locate(indices)
        starts, stops, notes = self._spans(indices)
        records = self._reader.gather(files, starts, stops)
        if (columns := self._all_at_once(records)) is not None:
            return columns
        samples: list[Sample] = []
        try:
            samples.extend(map(self._sample, records, notes))
            return to_columns(samples)
        except SampleError as error:
            raise DataError(f"{self.locate(indices[error.position])}: {error.message}") from None
        except Exception as error:
            raise placed(error, self.locate(indices[len(samples)])) from error

    def read_ahead(self, indices: Indices) -> None:
        files, _ = self._numbering.locate(indices)
        starts, stops, _ = self._spans(indices)
        self._reader.prefetch(files, starts, stops)

    def release_files(self) -> None:
        super().release_files()
        self._reader.release_files()


def placed(error: Exception, place: str) -> ConfigError | DataError:
    refuse_if_out_of_descriptors(error)
    if isinstance(error, ConfigError | DataError):
        return type(error)(f"{place}: {error}")
    return DataError(f"{place}: {describe(error)}")
