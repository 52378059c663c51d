"""Describes the values of a field."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np

from pipelines.core.columns import as_numbers, is_numeric, is_tensor
from pipelines.core.deferred import is_deferred
from pipelines.sources.tables.cell_types import Converter, TypeName, UnreadableCell

PERCENTILES = (0, 50, 90, 99, 100)

_MOST_CLASSES = 20
_FLOAT32_DIGITS = 7
_LEADING_ZERO = re.compile(r"\s*0\d")


def kind_of(value: Any) -> tuple[str, tuple[int, ...] | None]:
    """The type, and for numbers the shape."""
    if is_deferred(value):
        value = value.realise()
    numbers = value if is_tensor(value) else as_numbers(value)
    if is_tensor(numbers) or is_numeric(numbers):
        return str(numbers.dtype).removeprefix("torch."), tuple(numbers.shape)
    return "text" if isinstance(value, str) else type(value).__name__, None


def describe_field(values: list[Any]) -> dict[str, Any]:
    """Types, a shape with None where sizes vary, and how lengths or classes are distributed."""
    kinds = [kind_of(value) for value in values]
    shapes = [shape for _, shape in kinds if shape is not None]
    found: dict[str, Any] = {
        "type": " or ".join(name for name, _ in Counter(k for k, _ in kinds).most_common())
    }
    if shapes and len(set(map(len, shapes))) == 1:
        found["shape"] = [
            sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)
        ]
    texts = [value for value in values if isinstance(value, str)]
    is_single = len(texts) == len(values) or (
        found.get("shape") == [] and "float" not in found["type"]
    )
    counts = Counter(str(as_numbers(value)) for value in values) if is_single else Counter()
    if counts and len(counts) <= min(_MOST_CLASSES, len(values) // 2):
        found["counts"] = dict(counts.most_common())
    elif texts:
        found["percentiles"] = {"characters": _percentiles(map(len, texts))}
    elif None in found.get("shape", ()):
        names = ("height", "width") if len(found["shape"]) == 3 else ("length", "width")
        varying = [axis for axis in range(2) if found["shape"][axis : axis + 1] == [None]]
        found["percentiles"] = {names[a]: _percentiles(s[a] for s in shapes) for a in varying}
    return found


def _percentiles(sizes: Any) -> list[int]:
    return [int(each) for each in np.percentile(list(sizes), PERCENTILES, method="nearest")]


def numeric_type(values: list[Any], decimal_comma: bool) -> str | None:
    """The type that a column of text could be read as. Codes such as 007 stay text."""
    if not all(isinstance(value, str) for value in values) or any(map(_LEADING_ZERO.match, values)):
        return None
    cells = [value for value in values if value.strip()]
    names: tuple[TypeName, ...] = ("int64", "float64")
    if not any(re.search(r"\d", cell) for cell in cells):
        return None
    for name in names:
        with suppress(UnreadableCell):
            Converter(name).convert(cells, decimal_comma)
            if name == "int64" and not any("." in cell for cell in cells):
                return name
            digits = (re.sub(r"[eE].*|\D", "", cell).strip("0") for cell in cells)
            return "float32" if max(map(len, digits)) <= _FLOAT32_DIGITS else "float64"
    return None


def brief(value: Any, most: int = 12) -> str:
    """A value in a few words. Text is kept whole."""
    if isinstance(value, str):
        return value
    kind, shape = kind_of(value)
    if shape is None:
        return repr(value)[:2000]
    if len(shape) > 1:
        return f"{kind} {list(shape)}"
    numbers = np.ravel(value.tolist() if is_tensor(value) else as_numbers(value))
    shown = " ".join(
        f"{n:.6g}" if isinstance(n, float) else str(n) for n in numbers[:most].tolist()
    )
    if not shape:
        return shown
    return f"[{shown} ...]" if len(numbers) > most else f"[{shown}]"
