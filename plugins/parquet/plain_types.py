"""One Arrow type for all the ways in which writers spell the same thing."""

import json
import re
from typing import Any

import numpy as np


def plain_type(field: Any) -> Any:
    """One type for all the ways in which writers spell text, lists and tensors."""
    import pyarrow as pa

    kind, types = field.type, pa.types
    if shape := _tensor_shape(field):
        kind = getattr(kind, "storage_type", kind)
        while is_list_type(kind):
            kind = kind.value_type
        kind = plain_type(pa.field("", kind))
        for size in reversed(shape):
            kind = pa.large_list(kind) if size is None else pa.list_(kind, size)
        return kind
    if isinstance(kind, pa.BaseExtensionType):
        own = {"arrow.uuid": kind, "arrow.bool8": pa.bool_()}
        return own.get(kind.extension_name, plain_type(pa.field("", kind.storage_type)))
    if types.is_dictionary(kind):
        return plain_type(pa.field("", kind.value_type))
    if types.is_map(kind):
        return pa.map_(plain_type(kind.key_field), plain_type(kind.item_field))
    if types.is_fixed_size_list(kind):
        return pa.list_(plain_type(kind.value_field), kind.list_size)
    if is_list_type(kind):
        return pa.large_list(plain_type(kind.value_field))
    if types.is_struct(kind):
        return pa.struct([(member.name, plain_type(member)) for member in kind])
    if types.is_string(kind) or types.is_string_view(kind):
        return pa.large_string()
    if types.is_binary(kind) or types.is_binary_view(kind):
        return pa.large_binary()
    # Python's times have no nanoseconds. A cast refuses to drop them, and `to_pylist` does not.
    return pa.time64("us") if types.is_time64(kind) else kind


def _tensor_shape(field: Any) -> list[int | None] | None:
    """Of Arrow's fixed_shape_tensor, or of Hugging Face's Array2D and its kin."""
    import pyarrow as pa

    kind, notes = field.type, field.metadata or {}
    if isinstance(kind, pa.FixedShapeTensorType):
        return [kind.shape[axis] for axis in kind.permutation or range(len(kind.shape))]
    name, options = notes.get(b"ARROW:extension:name", b""), notes.get(b"ARROW:extension:metadata")
    if isinstance(kind, pa.ExtensionType):  # once `datasets` has been imported
        name, options = kind.extension_name.encode(), kind.__arrow_ext_serialize__()
    if options and re.fullmatch(rb"datasets\..*Array\dDExtensionType", name):
        return list(json.loads(options)[0])
    return None


def common_type(one: Any, other: Any) -> Any:
    """The plain type that holds the values of both as they are, or None."""
    import pyarrow as pa

    types = pa.types
    if one == other or types.is_null(other):
        return one
    if types.is_null(one):
        return other
    if types.is_map(one) and types.is_map(other):
        key = common_type(one.key_type, other.key_type)
        item = common_type(one.item_type, other.item_type)
        return None if key is None or item is None else pa.map_(key, item)
    if is_list_type(one) and is_list_type(other):
        item = common_type(one.value_type, other.value_type)
        size, *others = {getattr(each, "list_size", None) for each in (one, other)}
        if item is None:
            return None
        return pa.large_list(item) if size is None or others else pa.list_(item, size)
    if types.is_struct(one) and types.is_struct(other) and set(one.names) == set(other.names):
        members = {each.name: common_type(each.type, other[each.name].type) for each in one}
        return None if any(each is None for each in members.values()) else pa.struct(members)
    return None


def conformed(array: Any, kind: Any) -> Any:
    """The same values in a plain type. Arrow's own cast loses those of list views."""
    import pyarrow as pa

    types = pa.types
    if array.type == kind:
        return array
    if types.is_null(array.type):
        return pa.nulls(len(array), kind)
    if isinstance(array.type, pa.FixedShapeTensorType):
        return conformed(_nested_lists(array), kind)
    if isinstance(array.type, pa.BaseExtensionType):
        return conformed(array.storage, kind)
    if types.is_dictionary(array.type):
        return conformed(array.dictionary, kind).take(array.indices)
    nulls = array.is_null() if array.null_count else None
    if types.is_struct(kind):
        members = [conformed(array.field(each.name), each.type) for each in kind]
        return pa.StructArray.from_arrays(members, fields=list(kind), mask=nulls)
    if is_list_type(kind):
        items = conformed(array.flatten(), kind.value_type)
        lists = lists_of(items, list_lengths(array), nulls)
        # Arrow's cast spoils a struct with a member that is null throughout.
        return lists if lists.type == kind else lists.cast(kind)
    return array.cast(kind)


def _nested_lists(tensors: Any) -> Any:
    import pyarrow as pa

    stored, order = tensors.type.shape, tensors.type.permutation
    size, shape = tensors.storage.type.list_size, stored
    items = tensors.storage.values.slice(tensors.offset * size, len(tensors) * size)
    if order:
        places = np.arange(len(items)).reshape(len(tensors), *stored)
        items = items.take(places.transpose(0, *np.add(order, 1)).ravel())
        shape = [stored[axis] for axis in order]
    for length in reversed(shape[1:]):
        items = pa.FixedSizeListArray.from_arrays(items, length)
    nulls = tensors.storage.is_null() if tensors.null_count else None
    return pa.FixedSizeListArray.from_arrays(items, shape[0] if shape else 1, mask=nulls)


def list_lengths(lists: Any) -> np.ndarray:
    import pyarrow.compute

    return np.asarray(pyarrow.compute.list_value_length(lists).fill_null(0), np.int64)


def lists_of(items: Any, lengths: np.ndarray, nulls: Any) -> Any:
    import pyarrow as pa

    return pa.LargeListArray.from_arrays(np.append(0, np.cumsum(lengths)), items, mask=nulls)


def is_list_type(kind: Any) -> bool:
    import pyarrow as pa

    views = pa.ListViewType, pa.LargeListViewType
    is_any = isinstance(kind, (pa.ListType, pa.LargeListType, pa.FixedSizeListType, *views))
    return is_any and not isinstance(kind, pa.MapType)


def is_file_type(kind: Any) -> bool:
    """Whether it is Hugging Face's struct for a picture, a sound or a video."""
    import pyarrow as pa

    return bool(kind == pa.struct({"bytes": pa.large_binary(), "path": pa.large_string()}))


def is_number_type(kind: Any) -> bool:
    from pyarrow import types

    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind))


def axes_of(kind: Any) -> tuple[list[int | None], Any]:
    """The length of each level of lists, where it is fixed, and the type of their items."""
    sizes = []
    while is_list_type(kind):
        sizes.append(getattr(kind, "list_size", None))
        kind = kind.value_type
    return sizes, kind
