"""Turns Arrow arrays into the values of a field."""

from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from pipelines import ConfigError, DataError, Files

from .decoding import PieceDecoder
from .footers import Footer
from .plain_types import axes_of, is_file_type, is_list_type, is_number_type, list_lengths, lists_of


class Unfit(Exception):
    """Some row does not have the form of its field."""


class PlainList(list[Any]):
    """A list that stays one in a batch, though it is empty or happens to look like an array."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(list(self), object if dtype is None else dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def first_rows(files: Files, footers: list[Footer], kinds: dict[str, Any]) -> dict[str, Any]:
    """The first rows of the lists of numbers whose shape their type leaves open."""
    open_ended = {}
    for name, kind in kinds.items():
        sizes, item = axes_of(kind)
        if None in sizes and is_number_type(item):
            open_ended[name] = kind
    with_rows = [at for at, footer in enumerate(footers) if any(footer.rows)]
    if not (open_ended and with_rows):
        return {}
    decoder = PieceDecoder(files, footers[: with_rows[0] + 1], open_ended)
    try:
        with closing(decoder.decode(decoder.of_group(0), reads_on=False)) as pieces:
            return dict(zip(open_ended, next(pieces).slice(0, 1000).columns, strict=True))
    except DataError as error:
        if getattr(error.__cause__, "errno", None):  # it may pass, and must not decide a type
            raise
        return {}


@dataclass(frozen=True)
class ParquetField:
    """Gives a column one form, whichever rows a batch has."""

    name: str
    fill: Any
    """An Arrow scalar, for null rows."""
    item_fill: Any
    """An Arrow scalar, for nulls inside lists of numbers."""
    shape: tuple[int, ...] | None
    """Of a row, if that is a number or an array. Empty lists take their further axes from it."""
    is_text: bool
    holds_files: bool
    """Whether it has bytes, which may be many. Its rows then come as a chunked array."""
    is_list: bool
    looks_numeric: bool
    """Whether NumPy might take a row that is a Python list for an array."""

    @classmethod
    def of(cls, name: str, kind: Any, fill: Any, as_lists: bool, head: Any) -> "ParquetField":
        import pyarrow as pa

        sizes, item = axes_of(kind)
        is_numeric, item_fill = is_number_type(item), None
        if is_numeric and sizes and isinstance(fill, int | float):
            item_fill = _scalar(name, fill, item)
            for size in reversed(sizes):
                fill = [fill] * (size or 0)
        shape = tuple(size or 0 for size in sizes) if is_numeric else None
        field = cls(
            name,
            fill=None if fill is None else _scalar(name, fill, kind),
            item_fill=item_fill,
            shape=None if as_lists and sizes else shape,
            is_text=pa.types.is_large_string(kind),
            holds_files=pa.types.is_large_binary(kind) or is_file_type(kind),
            is_list=bool(sizes) or pa.types.is_map(kind),
            looks_numeric=_has_only_numbers(kind),
        )
        return field if head is None or field.shape is None else field._like(head)

    def _like(self, head: Any) -> "ParquetField":
        """A column whose first rows are no arrays is one of Python lists."""
        try:
            rows = self.values(head.drop_null())
        except Unfit:
            return replace(self, shape=None)
        return replace(self, shape=next((row.shape for row in rows if row.size), self.shape))

    def values(self, array: Any) -> Any:
        if self.fill is not None and array.null_count:
            array = _filled(array, self.fill)
        if self.item_fill is not None:
            array = _with_items_filled(array, self.item_fill)
        if self.shape is not None:
            return self._arrays(array, self.shape)
        if self.is_text:  # several times faster than to_pylist
            return array.to_numpy(zero_copy_only=False).tolist()
        if self.holds_files and not array.null_count:
            return _files(array)
        rows = array.to_pylist()
        if not self.is_list:
            return rows
        if self.looks_numeric:
            return [row if row is None else PlainList(row) for row in rows]
        return [row if row is None or _holds_a_value(row) else PlainList(row) for row in rows]

    def _arrays(self, array: Any, shape: tuple[int, ...]) -> Any:
        """One array if the rows have one shape, else a list of them."""
        if array.null_count:
            other = ", add it to source.as_lists" if self.shape else ""
            raise Unfit(
                f"null is not {'a list of numbers' if shape else 'a number'}.\n"
                f"Set source.fill.{self.name}{other}, or pass loader.on_error=skip."
            )
        if not shape:
            return array.to_numpy(zero_copy_only=False)
        inner = shape[1:]
        items = self._arrays(array.flatten(), inner)
        size = getattr(array.type, "list_size", None)
        if not len(items):
            return np.empty((len(array), 0, *inner), items.dtype)
        if size and isinstance(items, np.ndarray):
            return items.reshape(len(array), size, *items.shape[1:])
        edges = np.arange(len(array) + 1) * size if size else array.offsets.to_numpy()
        lengths = edges[1:] - edges[:-1]
        if isinstance(items, np.ndarray) and lengths.min() == lengths.max():
            return items.reshape(len(array), lengths[0], *items.shape[1:])
        rows = [items[start:stop] for start, stop in pairwise((edges - edges[0]).tolist())]
        if not inner:
            return rows
        empty = np.empty((0, *inner), items[0].dtype)
        return [self._stacked(row) if len(row) else empty for row in rows]

    def _stacked(self, parts: Any) -> np.ndarray:
        if isinstance(parts, np.ndarray):
            return parts
        if len({part.shape for part in parts}) > 1:
            raise Unfit(
                "its inner lists differ in length, so it is no array.\n"
                "Add it to source.as_lists, or pass loader.on_error=skip."
            )
        return np.stack(parts)


def _files(array: Any) -> list[Any]:
    """Each row's bytes are copied once, and Arrow makes no scalar of them."""
    members = [member.to_numpy().tolist() for member in array.flatten()]
    if len(members) == 1:
        return list(members[0])
    return [{"bytes": data, "path": path} for data, path in zip(*members, strict=True)]


def _has_only_numbers(kind: Any) -> bool:
    from pyarrow import types

    _, item = axes_of(kind)
    if types.is_map(item):
        return is_number_type(item.key_type) and _has_only_numbers(item.item_type)
    return is_number_type(item)


def _holds_a_value(row: Any) -> bool:
    return not isinstance(row, list) or any(map(_holds_a_value, row))


def _scalar(name: str, fill: Any, kind: Any) -> Any:
    import pyarrow as pa

    try:
        scalar = pa.scalar(fill, None if pa.types.is_null(kind) else kind)
        if pa.types.is_integer(axes_of(kind)[1]) and scalar.as_py() != fill:
            raise ValueError(f"{fill} would become {scalar.as_py()}.")
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        raise ConfigError(
            f"source.fill.{name} is no {kind}: {error}\nGive a value of that type."
        ) from None
    return scalar


def _filled(array: Any, fill: Any) -> Any:
    import pyarrow as pa

    return pa.repeat(fill, len(array)) if pa.types.is_null(array.type) else array.fill_null(fill)


def _with_items_filled(array: Any, fill: Any) -> Any:
    if not is_list_type(array.type):
        return array.fill_null(fill) if array.null_count else array
    items = array.flatten()
    if (filled := _with_items_filled(items, fill)) is items:
        return array
    return lists_of(filled, list_lengths(array), array.is_null()).cast(array.type)
