"""The number type that holds the cells of a column, if any does."""

import re

import numpy as np

# With a leading zero or a plus it is a code, such as 007 or a phone number.
_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,17})")
_FRACTION = re.compile(r"-?((0|[1-9][0-9]{0,17})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_MISSING = {"", "na", "n/a", "nan", "null", "none", "?"}


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def type_of(cells: list[str], delimiter: str) -> str | None:
    values = [cell.strip() for cell in cells if not is_missing(cell)]
    if delimiter == ";":
        values = [value.replace(",", ".") for value in values]
    if not values or not all(map(_FRACTION.fullmatch, values)):
        return None
    if all(map(_WHOLE.fullmatch, values)):
        if len(values) == len(cells):
            return "int64"
        # No integer holds a gap, and no float the largest of them.
        return "float64" if max(abs(int(value)) for value in values) <= 2**53 else None
    numbers = np.array(values, np.float64)
    is_small = np.abs(numbers).max() < 2**24
    keeps_digits = is_small and all(float(str(np.float32(each))) == each for each in numbers)
    return "float32" if keeps_digits else "float64"
