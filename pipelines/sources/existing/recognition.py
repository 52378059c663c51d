"""Tells what kind of data an object is."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pipelines.core.columns import is_tensor
from pipelines.core.errors import ConfigError, DataError, suggest
from pipelines.core.protocols import Source
from pipelines.sources.existing.datasets import HuggingFaceSource, MapStyleSource
from pipelines.sources.existing.in_memory import ArraySource, FrameSource, TensorDatasetSource
from pipelines.sources.existing.stream import Stream


def adapt(data: Any, split: str) -> Source | Stream:
    if _is(data, "datasets", "DatasetDict") or _is(data, "datasets", "IterableDatasetDict"):
        if split not in data:
            raise ConfigError(f'split: the dataset has no "{split}". {suggest(split, data)}')
        data = data[split]
    adapted = _adapted(data)
    if not isinstance(adapted, Stream) and len(adapted) == 0:
        is_ours = type(data).__module__.startswith("pipelines.")
        name = "" if is_ours else f" {type(data).__name__}"
        raise DataError(f"The{name} source is empty.\nGive it data with at least one sample.")
    return adapted


def _adapted(data: Any) -> Source | Stream:
    if _is(data, "torch.utils.data", "IterableDataset") or _is(data, "datasets", "IterableDataset"):
        return Stream(data)
    if _is(data, "datasets", "Dataset"):
        return HuggingFaceSource(data)
    if any(_is(data, "pyarrow", name) for name in ("Table", "RecordBatch")):
        raise ConfigError(
            f"An Arrow {type(data).__name__} is not a source, since its items are columns.\n"
            "Give its to_pandas(), or write it to a file for source=parquet."
        )
    if _is(data, "pandas", "DataFrame"):
        return FrameSource(data)
    if _is(data, "pandas", "Series"):  # whose [] goes by label
        return FrameSource(data.to_frame("data" if data.name is None else data.name))
    if _is_array(data) or isinstance(data, Mapping) or _are_arrays(data):
        return ArraySource(data, data)
    if type(data).__qualname__ == "TensorDataset" and _are_arrays(data.tensors):
        return TensorDatasetSource(data)
    is_sized = hasattr(data, "__len__") and not isinstance(data, str | bytes | type)
    is_dataset = _is(data, "torch.utils.data", "Dataset") and _has_items(data)
    if is_sized and hasattr(data, "read") and not is_dataset:  # whose `read` would be its own
        source: Source = data
        return source
    if is_sized and _has_items(data):
        return MapStyleSource(data)
    if (isinstance(data, Iterable) or callable(data)) and not isinstance(data, str | bytes | type):
        return Stream(data)
    raise ConfigError(
        f"{getattr(data, '__name__', type(data).__name__)} is not a source.\nGive an object with "
        "__len__() and read(indices), a Dataset, a DataFrame, arrays, or an iterable of samples."
    )


def _is(data: Any, module: str, name: str) -> bool:
    """Without importing the library: if it is not loaded, nothing is its instance."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _is_array(data: Any) -> bool:
    return isinstance(data, np.ndarray) or is_tensor(data)


def _are_arrays(data: Any) -> bool:
    return isinstance(data, tuple) and bool(data) and all(map(_is_array, data))


def _has_items(data: Any) -> bool:
    # That of torch's base class only raises.
    method = getattr(type(data), "__getitem__", None)
    is_own = method is not None and method is not getattr(_torch_base(), "__getitem__", None)
    return is_own or hasattr(data, "__getitems__")


def _torch_base() -> Any:
    return getattr(sys.modules.get("torch.utils.data"), "Dataset", None)
