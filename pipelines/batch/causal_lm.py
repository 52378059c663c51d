"""The `causal_lm` collate function: the arguments of a transformers causal model.

Whatever the rows are, they are first described alike: which places hold real tokens, and at
which of them a document starts.
"""

from typing import Any, NamedTuple

import numpy as np

from pipelines.components.registry import register
from pipelines.core.columns import as_numbers, is_numeric, to_columns
from pipelines.core.declared import NO_LOSS
from pipelines.core.errors import ConfigError, SampleError, listed, suggest
from pipelines.core.protocols import Array, Column, Columns, Sample

_ABOUT_TOKENS = ("labels", "position_ids", "segment_ids", "token_type_ids")
_ASKED_FOR = ("_index", "_source")


class _TokenRows(NamedTuple):
    ids: Array
    labels: Array
    is_real: Array | None
    """None if there can be no padding."""
    is_first: Array
    """Of a document, or of a row's padding."""


@register.collate("causal_lm")
class CausalLm:
    """Makes the arguments of a transformers causal model, for `model(**batch).loss`.

    ```yaml
    collate: {type: causal_lm}
    ```

    The loss is that of the same documents run one by one. None attends to another, and neither
    padding nor a document's first token has a label. That is tested on GPT-2 and Llama, with eager
    and sdpa attention.

    A batch has `input_ids` and `labels`. Packed rows, and windows whose documents are known, add
    `position_ids` and `use_cache=False`. Rows that are padded on either side, or that it pads
    itself, add `attention_mask` and `position_ids`.

    - Pass the batch as it is. With an added `attention_mask`, or without `use_cache=False`,
      transformers lets packed documents see each other. So does a model that ignores
      `position_ids`, as those with ALiBi or a recurrent state do. Pad for those.
    - Not every value is a tensor, so move batches with `loader.device`.
    - A `labels` field is kept. It must have a label for each token, not shifted. Other fields are
      dropped, except those of `loader.with_index`.
    - Repeats that fill a batch have no labels, and there is no `_valid`. A batch of nothing but
      repeats has a loss of NaN and gradients of 0. Our `Trainer` leaves it out of the loss.
    - To mix plain text with conversations, give the text its labels with `select: {fields: {text:
      [input_ids, labels]}}` among its source's own transforms.

    Args:
        field: The field that becomes `input_ids`, by default the only one with ids.
        flatten: Puts all documents into one row without padding, which flash attention needs to
            keep them apart. The batch then has `position_ids`, `cu_seq_lens_q`, `cu_seq_lens_k`,
            `max_length_q`, `max_length_k` and `use_cache=False`.
    """

    def __init__(self, field: str | None = None, flatten: bool = False) -> None:
        self._field, self._flatten = field, flatten
        self.packed_fields: list[str] = []
        """Under packing. Any other field has a number for each segment, and looks like ids."""

    def __call__(self, samples: list[Sample]) -> dict[str, Any]:
        return self.of_columns(to_columns(samples))

    def of_columns(self, columns: Columns) -> dict[str, Any]:
        ids: Any = columns.get("input_ids")
        if len(columns) == 1 and _are_windows(ids) and not self._flatten and not self._field:
            labels = ids.copy()
            labels[:, 0] = NO_LOSS
            return {"input_ids": ids, "labels": labels}
        rows = _described(columns, self._field_in(columns))
        batch: dict[str, Any] = {"input_ids": rows.ids, "labels": rows.labels}
        if self._flatten:
            batch = _flattened(rows)
        elif _are_packed(columns):
            # transformers finds documents by their positions only without a mask and a cache.
            batch |= {"position_ids": _positions(rows.is_first), "use_cache": False}
        elif rows.is_real is not None:
            positions = np.maximum(np.cumsum(rows.is_real, axis=1) - 1, 0)
            batch |= {"attention_mask": rows.is_real.astype(np.int64), "position_ids": positions}
        return batch | {name: np.asarray(columns[name]) for name in _ASKED_FOR if name in columns}

    def _field_in(self, columns: Columns) -> str:
        if (name := self._field or "input_ids") in columns:
            return name
        if self._field:
            raise ConfigError(
                f'collate.field: there is no field "{name}". {suggest(name, columns)}'
            )
        found = [
            name
            for name in self.packed_fields or columns
            if not (name in _ABOUT_TOKENS + _ASKED_FOR or name.endswith(("_mask", "_type_ids")))
            and _is_ids(as_numbers(columns[name][0]))
        ]
        if len(found) == 1:
            return found[0]
        if found:
            raise ConfigError(
                f"causal_lm finds ids in each of {listed(found)}.\nName one with collate.field."
            )
        raise ConfigError(
            f"causal_lm finds no ids among the fields {listed(columns)}.\n"
            "Add the tokenize transform, on one text in each sample, or chat."
        )


def _are_windows(ids: Any) -> bool:
    """Which need no more than a copy, and are read so fast that anything more would show."""
    return type(ids) is np.ndarray and ids.ndim == 2 and ids.dtype == np.int64 and ids.size > 0


def _are_packed(columns: Columns) -> bool:
    return "segment_ids" in columns or "position_ids" in columns


def _is_ids(value: Any) -> bool:
    return is_numeric(value) and value.ndim == 1 and (value.dtype.kind in "iu" or not value.size)


def _described(columns: Columns, field: str) -> _TokenRows:
    ids, is_real = _padded(field, columns[field])
    if (padding_mask := columns.get(f"{field}_mask")) is not None:
        is_real = np.asarray(padding_mask, bool)
    stored = is_real

    def beside_ids(name: str) -> Array:
        values, own = _padded(name, columns[name])
        if (own_mask := columns.get(f"{name}_mask")) is not None:
            own = np.asarray(own_mask, bool)
        if own is None and stored is None and values.shape == ids.shape:
            return values
        own = np.ones(values.shape, bool) if own is None else own
        places = np.ones(ids.shape, bool) if stored is None else stored
        if (unequal := own.sum(axis=1) != places.sum(axis=1)).any():
            raise SampleError(
                int(unequal.argmax()),
                f'causal_lm needs "{name}" as long as "{field}".\nGive it a value for each token, '
                "and under loader.pack name both in loader.length_of.",
            )
        aligned = np.zeros_like(ids)
        aligned[places] = values[own]
        return aligned

    is_first = np.zeros(ids.shape, bool)
    is_first[:, :1] = True
    for name in ("attention_mask", "segment_ids"):
        if name in columns:
            numbers = beside_ids(name)
            is_real = numbers > 0 if is_real is None else is_real & (numbers > 0)
            is_first[:, 1:] |= numbers[:, 1:] != numbers[:, :-1]
    if "position_ids" in columns and "segment_ids" not in columns:
        is_first |= beside_ids("position_ids") == 0
    labels = np.array(beside_ids("labels") if "labels" in columns else ids)
    if is_real is not None:
        is_first[:, 1:] |= is_real[:, 1:] != is_real[:, :-1]
        labels[~is_real] = NO_LOSS
        ids = np.where(is_real, ids, np.maximum(ids, 0))  # padding of -100 has no embedding
    labels[is_first] = NO_LOSS  # or the end of one document would predict the next
    if "_valid" in columns:
        labels[~np.asarray(columns["_valid"])] = NO_LOSS
    return _TokenRows(ids, labels, is_real, is_first)


def _padded(name: str, column: Column) -> tuple[Array, Array | None]:
    """As int64, with the places of the values unless the column is one array already."""
    if isinstance(column, np.ndarray) and _is_ids(column[0]):
        return np.ascontiguousarray(column, np.int64), None
    rows = list(map(as_numbers, column))
    for position, row in enumerate(rows):
        if not _is_ids(row):
            raise SampleError(
                position,
                f'causal_lm needs a row of whole numbers in "{name}".\nTokenise it, or drop it '
                "with select.",
            )
    lengths = np.array(list(map(len, rows)))
    is_real = np.arange(max(1, lengths.max())) < lengths[:, None]
    values = np.zeros(is_real.shape, np.int64)
    values[is_real] = np.concatenate(rows, dtype=np.int64, casting="unsafe")
    return values, is_real


def _positions(is_first: Array) -> Array:
    starts = np.flatnonzero(is_first)
    firsts = np.repeat(starts, np.diff(starts, append=is_first.size))
    positions: Array = (np.arange(is_first.size) - firsts).reshape(is_first.shape)
    return positions


def _flattened(rows: _TokenRows) -> dict[str, Any]:
    """All documents in one row without padding, and where each starts."""
    kept = np.ones(rows.ids.shape, bool) if rows.is_real is None else rows.is_real.copy()
    kept[0, 0] |= not kept.any()  # a model takes no empty row
    is_first = rows.is_first[kept]
    edges = np.append(np.flatnonzero(is_first), len(is_first)).astype(np.int32)
    longest = int(np.diff(edges).max())
    return {
        "input_ids": rows.ids[kept][None],
        "labels": rows.labels[kept][None],
        "position_ids": _positions(is_first)[None],
        "cu_seq_lens_q": edges,
        "cu_seq_lens_k": edges.copy(),
        "max_length_q": longest,
        "max_length_k": longest,
        "use_cache": False,
    }
