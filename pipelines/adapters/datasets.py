"""Map-style torch Datasets, and Hugging Face datasets."""

from typing import Any

import numpy as np

from pipelines.adapters.memory import fingerprint_of
from pipelines.columns import as_numbers, to_columns
from pipelines.errors import ConfigError, DataError, SampleError, describe
from pipelines.forms import Form, as_fields
from pipelines.protocols import Columns, Indices


class MapStyleSource:
    def __init__(self, dataset: Any) -> None:
        self.wrapped = dataset
        self._form: Form | None = None
        classes = getattr(dataset, "classes", None)
        self.classes = list(classes) if isinstance(classes, list | tuple) else None

    def __len__(self) -> int:
        return len(self.wrapped)

    @property
    def form(self) -> Form:
        # Not found in __init__: a Dataset that opens files lazily must do so in the workers.
        if self._form is None:
            self.read(np.zeros(1, np.int64))
        assert self._form is not None
        return self._form

    def read(self, indices: Indices) -> Columns:
        numbers = indices.tolist()
        if many := getattr(self.wrapped, "__getitems__", None):
            items = many(numbers)
            if not isinstance(items, list) or len(items) != len(numbers):
                raise ConfigError(
                    f"{type(self.wrapped).__name__}.__getitems__ returned {type(items).__name__}."
                    "\nReturn a list with one sample for each index, as DataLoader expects."
                )
        else:
            items = [self._item(position, number) for position, number in enumerate(numbers)]
        if items:
            self._form = Form.of(items[0])
        return to_columns([as_fields(item) for item in items])

    def column(self, field: str) -> Any:
        """torchvision's datasets list their labels, which spares decoding every picture."""
        targets = getattr(self.wrapped, "targets", ())
        return as_numbers(targets) if field == "1" and len(targets) == len(self) else None

    def _item(self, position: int, number: int) -> Any:
        try:
            return self.wrapped[number]
        except (ConfigError, DataError):
            raise
        except Exception as error:
            name = type(self.wrapped).__name__
            raise SampleError(position, f"{name}[{number}] failed: {describe(error)}") from error


class HuggingFaceSource:
    """Asks for a whole batch at once, in the format and with the transform that the dataset has."""

    form = Form(dict)

    def __init__(self, dataset: Any) -> None:
        self.wrapped = dataset
        features = dataset.features.values()
        named = (each.names for each in features if type(each).__name__ == "ClassLabel")
        self.classes = next(named, None)

    def __len__(self) -> int:
        return len(self.wrapped)

    def read(self, indices: Indices) -> Columns:
        return dict(self.wrapped[indices.tolist()])

    def column(self, field: str) -> Any:
        if field not in self.wrapped.column_names:
            return None
        return self.wrapped.with_format("arrow")[:][field].to_pylist()

    def fingerprint(self) -> str:
        # The dataset's own fingerprint holds paths and times, so a copy would be refused.
        stored = self.wrapped.with_format("arrow")
        return fingerprint_of(lambda indices: stored[indices.tolist()].to_pydict(), len(self))
