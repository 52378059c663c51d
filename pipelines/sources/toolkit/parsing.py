"""What the sources that `Files` makes have in common: spans of files, parsed one by one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pipelines.core.columns import to_columns
from pipelines.core.errors import ConfigError, DataError, SampleError, describe
from pipelines.core.protocols import Columns, Indices, Sample
from pipelines.sources.numbering import Numbering
from pipelines.storage.file_set import Files, joined_spans
from pipelines.storage.spans import SpanReader


class Parsed:
    """`files` are as the user knows them, and `readable` are their unpacked copies."""

    def __init__(
        self,
        files: Files,
        readable: Files,
        numbering: Numbering,
        parse: Callable[..., Sample],
        facts: dict[str, Any],
    ) -> None:
        self._files, self._readable, self._numbering = files, readable, numbering
        self._reader = SpanReader(readable)
        self.parse, self.facts, self.file_sizes = parse, facts, numbering.file_sizes
        self.work = getattr(parse, "work", None)

    def _spans(self, indices: Indices) -> tuple[Indices, list[Any]]:
        """The start and stop of each sample, and its note."""
        raise NotImplementedError

    def _sample(self, data: bytes, note: Any) -> Sample:
        raise NotImplementedError

    def locate(self, index: int) -> str:
        raise NotImplementedError

    def __len__(self) -> int:
        return self._numbering.size

    def read(self, indices: Indices) -> Columns:
        indices = np.asarray(indices, np.int64)
        files, _ = self._numbering.locate(indices)
        spans, notes = self._spans(indices)
        samples: list[Sample] = []
        records = self._reader.gather(files, spans[:, 0], spans[:, 1])
        try:
            samples.extend(map(self._sample, records, notes))
            return to_columns(samples)
        except SampleError as error:
            raise DataError(f"{self.locate(indices[error.position])}: {error.message}") from None
        except Exception as error:
            raise placed(error, self.locate(indices[len(samples)])) from error

    def read_ahead(self, indices: Indices) -> None:
        files, _ = self._numbering.locate(indices)
        self._readable.announce(joined_spans(files, *self._spans(indices)[0].T))

    def signature(self) -> str:
        return self._files.signature

    def fingerprint(self) -> str:
        return self._files.fingerprint()


def placed(error: Exception, place: str) -> ConfigError | DataError:
    if isinstance(error, ConfigError | DataError):
        return type(error)(f"{place}: {error}")
    return DataError(f"{place}: {describe(error)}")
