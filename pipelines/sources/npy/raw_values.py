"""Raw values such as `V2`, which is how NumPy saves the bfloat16 of ml_dtypes."""

from typing import Any, Literal, TypeAlias

import numpy as np

from pipelines.core.errors import ConfigError
from pipelines.core.protocols import Column

ReadAs: TypeAlias = Literal["bfloat16", "bytes"]


def converted(column: Column, read_as: ReadAs) -> Column:
    """Columns of other types stay as they are."""
    if isinstance(column, list):
        return [_converted(value, read_as) for value in column]
    values: Column = _converted(column, read_as)
    return values


def _converted(value: Any, read_as: ReadAs) -> Any:
    dtype = getattr(value, "dtype", None)
    if dtype is None or dtype.kind != "V" or dtype.names:
        return value
    if read_as == "bytes":
        return value.tolist()
    if dtype.itemsize != 2:
        raise ConfigError(
            f"source.read_as is bfloat16, but the raw values have {dtype.itemsize} bytes.\n"
            "Pass source.read_as=bytes, or leave it out."
        )
    # It is the upper half of a float32.
    return (np.asarray(value).view("<u2").astype(np.uint32) << np.uint32(16)).view(np.float32)
