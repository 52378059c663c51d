"""Map-style torch Datasets, and Hugging Face datasets."""

from contextlib import suppress
from typing import Any

import numpy as np

from pipelines.core.columns import as_numbers
from pipelines.core.errors import ConfigError, DataError, SampleError, describe
from pipelines.core.global_generators import seed_own_generators
from pipelines.core.protocols import Adapter, Columns, Indices
from pipelines.core.sample_structure import WHOLE, SampleStructure, columns_of
from pipelines.sources.existing.in_memory import fingerprint_of

_SAMPLES_TRIED_FOR_STRUCTURE = 64


class MapStyleSource(Adapter):
    def __init__(self, dataset: Any, whole: bool = False) -> None:
        self.wrapped, self._whole = dataset, whole
        self._transforms = _own_transforms(dataset)
        self._structure: SampleStructure | None = None
        classes = getattr(dataset, "classes", None)
        self.classes = list(classes) if isinstance(classes, list | tuple) else None

    def __len__(self) -> int:
        return len(self.wrapped)

    @property
    def structure(self) -> SampleStructure:
        # Not found in __init__: a Dataset that opens files lazily must do so in the workers.
        for index in range(0, len(self), max(1, len(self) // _SAMPLES_TRIED_FOR_STRUCTURE)):
            if self._structure is not None:
                break
            with suppress(DataError, SampleError):  # a bad one says nothing of the others
                self.read(np.array([index]))
        if self._structure is None:
            self.read(np.zeros(1, np.int64))
        assert self._structure is not None
        return self._structure

    def read(self, indices: Indices) -> Columns:
        numbers = indices.tolist()
        seed_own_generators(self._transforms)
        if many := getattr(self.wrapped, "__getitems__", None):
            items = many(numbers)
            if not isinstance(items, list) or len(items) != len(numbers):
                raise ConfigError(
                    f"{type(self.wrapped).__name__}.__getitems__ returned {type(items).__name__}."
                    "\nReturn a list with one sample for each index, as DataLoader expects."
                )
        else:
            items = self._one_by_one(numbers)
        if self._whole:
            return {WHOLE: items}
        columns = columns_of(items)
        self._structure = SampleStructure.of(items[0]) if items else self._structure
        return columns

    def column(self, field: str) -> Any:
        """torchvision's datasets list their labels, which spares decoding every picture."""
        dataset, method = self.wrapped, getattr(type(self.wrapped), "__getitem__", None)
        is_plain = getattr(method, "__module__", "").startswith("torchvision.datasets")
        targets = getattr(dataset, "targets", ()) if is_plain else ()
        if field != "1" or len(targets) != len(self) or dataset.target_transform:
            return None
        return as_numbers(targets)

    def _one_by_one(self, numbers: list[int]) -> list[Any]:
        dataset, items = self.wrapped, []
        try:
            for number in numbers:
                items.append(dataset[number])
        except (ConfigError, DataError):
            raise
        except Exception as error:
            cause = f"{type(dataset).__name__}[{numbers[len(items)]}] failed: {describe(error)}"
            raise SampleError(len(items), cause) from error
        return items


def _own_transforms(dataset: Any) -> list[Any]:
    """Those with generators of their own, also behind a Subset or a ConcatDataset."""
    held = getattr(dataset, "__dict__", {})
    inner = [held["dataset"]] if "dataset" in held else held.get("datasets")
    found = [each for each in held.values() if hasattr(type(each), "set_random_seed")]
    if isinstance(inner, list):
        found += [transform for each in inner for transform in _own_transforms(each)]
    return found


class HuggingFaceSource(Adapter):
    """Asks for a whole batch at once, in the format and with the transform that the dataset has."""

    structure = SampleStructure(dict)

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
