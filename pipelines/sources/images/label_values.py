"""Labels that are numbers, text, or columns that each say yes or no."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from pipelines.core.errors import ConfigError, DataError, listed, quoted
from pipelines.core.protocols import Array, Column, Indices
from pipelines.sources.images.labels import Labels

_YES, _NO = {"1", "1.0", "true", "yes"}, {"0", "0.0", "false", "no"}
_MINUS_ONE = {"-1", "-1.0"}


class LabelValues:
    """`names` are those of the classes, if the values are a multi-hot vector."""

    def __init__(self, values: Array, names: list[str] | None = None) -> None:
        self._values, self.names = values, names

    def signature(self) -> Any:
        is_text = self._values.dtype == object
        data = ascii(self._values.tolist()).encode() if is_text else self._values.tobytes()
        return self.names, str(self._values.dtype), hashlib.sha256(data).hexdigest()

    def read(self, indices: Indices) -> Column:
        values = self._values[indices]
        if values.dtype == object:
            return list(values.tolist())
        return values.astype(np.int64) if values.dtype == bool else values


def as_values(labels: Labels, paths: list[str], kind: str, as_vector: bool) -> LabelValues:
    """`kind` is int, float or text."""
    if kind == "text":
        values = np.array(list(labels.columns.values()), object).T
    elif kind == "int":
        values = _converted(labels, paths, _whole_number, np.int64)
    else:
        values = _converted(labels, paths, _real_number, np.float32)
    return LabelValues(values if as_vector else values[:, 0])


def as_flags(labels: Labels, paths: list[str]) -> LabelValues | None:
    """Each column as a class. None if the cells name classes themselves."""
    cells = set(labels.others).union(*labels.columns.values())
    said = {cell.lower() for cell in cells} - {""}
    # Beside 0, -1 means "uncertain".
    if said <= _YES | _NO or said <= _YES | _MINUS_ONE:
        flags = _converted(labels, paths, _is_yes, np.bool_)
        return LabelValues(flags, list(labels.columns))
    if not all(map(is_number, said)):
        return None
    raise ConfigError(
        f"The columns {listed(labels.columns, 3)} of {labels.place} hold more than yes and no: "
        f"{listed(sorted(said), 5)}.\nSet source.label_type to int or float for the numbers."
    )


def is_number(text: str) -> bool:
    try:
        _real_number(text)
    except ValueError:
        return False
    return True


def _converted(labels: Labels, paths: list[str], parse: Callable[[str], Any], dtype: Any) -> Array:
    values = np.empty((len(paths), len(labels.columns)), dtype)
    for at, (name, cells) in enumerate(labels.columns.items()):
        parsed = dict.fromkeys(cells)
        for cell in parsed:
            try:
                parsed[cell] = parse(cell)
            except ValueError:
                raise _unfit(paths[cells.index(cell)], cell, name, labels.place) from None
        values[:, at] = list(map(parsed.get, cells))
    return values


def _unfit(path: str, cell: str, column: str, place: str) -> DataError:
    where = f'the column "{column}" of {place}' if column else place
    if not cell:
        return DataError(
            f"{path} has an empty label in {where}.\n"
            "Fill it in, or set source.missing_label to the value that stands for it."
        )
    if is_number(cell.replace(",", "")) and "," in cell:
        return DataError(
            f"{path} has the label {quoted(cell)} in {where}, whose comma may mean two things.\n"
            "Write numbers with a decimal point, and nothing between the thousands."
        )
    kind, other = ("no 64-bit integer", "float") if is_number(cell) else ("no number", "text")
    return DataError(
        f"{path} has the label {quoted(cell)} in {where}, which is {kind}.\n"
        f"Fix it, or set source.label_type to {other}."
    )


def _is_yes(text: str) -> bool:
    if not text:
        raise ValueError(text)
    return text.lower() in _YES


def _real_number(text: str) -> float:
    if "_" in text:  # Python would read 1_2 as 12
        raise ValueError(text)
    return float(text)


def _whole_number(text: str) -> int:
    whole, _, fraction = text.partition(".")
    if "_" in text or fraction.strip("0") or not -(2**63) <= int(whole) < 2**63:
        raise ValueError(text)
    return int(whole)
