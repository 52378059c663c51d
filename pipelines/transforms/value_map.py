"""What `remap` makes of one value, and of an array of numbers."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from pipelines.components.options import OptionError
from pipelines.core.errors import DataError, quoted, suggest
from pipelines.core.protocols import Array

_TABLE_SIZE = 4096
# Hydra's own reading of a YAML file turns these words into truth values.
_WORDS = {True: ("true", "yes", "on"), False: ("false", "no", "off")}


class ValueMap:
    """A key matches a number and its text alike, since an override gives the key 7 as "7"."""

    def __init__(self, pairs: list[tuple[Any, Any]], default: Any, shift: int) -> None:
        results = [new for _, new in pairs] + [default] * (default is not None)
        kinds = set(map(type, results))
        if str in kinds and len(kinds) > 1:
            raise OptionError("values and default mix text with numbers.\nGive one kind only.")
        if shift and (default is not None or kinds & {str, bool}):
            raise OptionError("shift adds to the numbers that stay, and here none do.\nRemove it.")
        if any(type(new) is int and abs(new) >= 2**63 for new in [*results, shift]):
            raise OptionError("values holds a number that int64 cannot.\nChoose a smaller one.")
        self._kind = next((each for each in (str, float, int, bool) if each in kinds), int)
        self._default, self._shift, self._results = default, shift, results
        self._by_text = _by_text(pairs)
        self._by_number = {
            number: new for old, new in pairs if (number := _as_number(old)) is not None
        }
        self._for_nan = next((new for old, new in self._by_number.items() if old != old), None)
        self._for_null = next((new for old, new in pairs if old is None), default)
        self.gives_numbers, self.gives_whole_numbers = self._kind in (int, float), self._kind is int
        self._table: Array | None = None
        if self.gives_whole_numbers:
            self._table = self._compared(np.arange(_TABLE_SIZE), np.dtype(np.int64))
            self._bytes = _as_bytes(self._table[:256])

    def of_one(self, name: str, value: Any) -> Any:
        is_number = isinstance(value, int | float)
        if is_number:
            self._require_keys_for_numbers()
            new = self._by_number.get(value) if value == value else self._for_nan
        elif isinstance(value, str):
            new = self._by_text.get(value)
        elif value is None:
            new = self._for_null
        else:
            raise DataError(
                f'remap cannot look up the {type(value).__name__} in "{name}".\n'
                "Give it fields of numbers, of text, or of lists of them."
            )
        new = self._default if new is None else new
        if new is None and is_number and self.gives_numbers:
            new = value + self._shift
        elif new is None and type(value) is self._kind:
            new = value
        elif new is None:
            raise self._unlisted(name, value)
        # The field's type must not depend on which of its values a batch happens to hold.
        stays_float = type(value) is float and self.gives_numbers and self._default is None
        return float(new) if stays_float else self._kind(new)

    def _require_keys_for_numbers(self) -> None:
        if self._by_text and not self._by_number:
            raise OptionError(
                f"values lists text, such as {quoted(next(iter(self._by_text)))}, but the field "
                "holds numbers.\nList those, which for a class is its place in loader.classes. To "
                "order classes by name, set source.classes."
            )

    def _unlisted(self, name: str, value: Any) -> DataError:
        shown = quoted(value) if isinstance(value, str) else "null" if value is None else value
        return DataError(
            f'"{name}" holds {shown}, which is not among the values of remap. '
            f"{suggest(value, self._by_text, most=8)}\nAdd it there, or give remap a default."
        )

    def of_array(self, array: Array) -> Array:
        """For a map that `gives_numbers`. The type stays if it can hold all the new values."""
        if array.size:
            self._require_keys_for_numbers()
        dtype = self._type_for(array.dtype)
        if self._table is not None and array.dtype.kind in "iu" and array.size:
            if array.dtype == dtype == np.uint8:
                return self.of_mask(array)
            if array.min() >= 0 and array.max() < _TABLE_SIZE:
                return self._table.take(array).astype(dtype, copy=False)
        return self._compared(np.asarray(array), dtype)

    def of_mask(self, mask: Array) -> Array:
        """For a map that `gives_whole_numbers`. Bytes stay bytes, which are quickest to crop."""
        if mask.dtype != np.uint8 or self._bytes is None:
            return self.of_array(mask.astype(np.int64, copy=False))
        changed = bytearray(mask.tobytes()).translate(self._bytes)
        return np.frombuffer(changed, np.uint8).reshape(mask.shape)

    def _type_for(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        if dtype.kind in "fc" and (self._kind is float or self._default is None):
            return dtype
        if self._kind is float:
            return np.dtype(np.float32)
        if dtype.kind in "iu" and not self._shift:
            limits = np.iinfo(dtype)
            if all(limits.min <= new <= limits.max for new in self._results):
                return dtype
        return np.dtype(np.int64)

    def _compared(self, array: Array, dtype: np.dtype[Any]) -> Array:
        if self._default is None:
            changed = array.astype(dtype) + dtype.type(self._shift)
        else:
            changed = np.full(array.shape, self._default, dtype)
        values, places = np.unique(array, return_inverse=True)
        keys = self._by_number
        if array.dtype.kind == "f":  # 0.1 as a float32 is another number
            keys = {float(array.dtype.type(old)): new for old, new in keys.items()}
        found = [keys.get(old) if old == old else self._for_nan for old in values.tolist()]
        is_listed = np.array([new is not None for new in found], bool)[places]
        listed = np.array([new or 0 for new in found], dtype)[places]
        return np.where(is_listed, listed, changed)


def _by_text(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    words = {
        spelling: new
        for old, new in pairs
        if type(old) is bool
        for word in _WORDS[old]
        for spelling in (word, word.title(), word.upper())
    }
    return words | {str(old): new for old, new in pairs if old is not None}


def _as_number(key: Any) -> int | float | None:
    """Text counts only as Python would write the number, so "007" is not 7."""
    if not isinstance(key, str):
        return key if isinstance(key, int | float) else None
    for kind in (int, float):
        with suppress(ValueError):
            if str(kind(key)) == key:
                return kind(key)
    return {"true": True, "false": False, ".nan": math.nan}.get(key)


def _as_bytes(table: Array) -> bytes | None:
    return table.astype(np.uint8).tobytes() if 0 <= table.min() <= table.max() <= 255 else None
