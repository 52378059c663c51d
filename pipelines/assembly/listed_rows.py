"""`subset.rows`: sample numbers from a list, an npy file or a text file."""

from contextlib import suppress
from decimal import Decimal

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, counted, listed, quoted
from pipelines.core.protocols import Array, Indices, Sample
from pipelines.sources.toolkit.files import Files
from pipelines.storage import store_for

_OPTION = "subset.rows"


def listed_rows(rows: list[int] | str, size: int, context: Context) -> Indices:
    """In rising order."""
    place, numbers = _OPTION, np.array(rows, object)
    if isinstance(rows, str):
        store = store_for(context)
        path = store.absolute(rows)
        if store.kind(path) != "file":
            raise ConfigError(
                f"{_OPTION}: {path} is no file.\n"
                "Give a list such as [0, 4, 7], or an npy or text file with such numbers."
            )
        place, files = f"{_OPTION}: {path}", Files(context, path, option=_OPTION)
        numbers = _of_npy(files, place, size) if path.lower().endswith(".npy") else _of_text(files)
    if not len(numbers):
        raise ConfigError(f"{place} lists no sample.\nList some, or pass {_OPTION}=null.")
    if len(outside := numbers[(numbers < 0) | (numbers >= size)]):
        raise ConfigError(
            f"{place} lists {listed(outside[:99].tolist())}, but the source has "
            f"{counted(size, 'sample')}.\nGive numbers from 0 to {size - 1}."
        )
    distinct, counts = np.unique(numbers.astype(np.int64), return_counts=True)
    if len(distinct) < len(numbers):
        raise ConfigError(
            f"{place} lists {listed(distinct[counts > 1].tolist())} more than once.\n"
            "List each once. To draw some samples more often, use a mix or loader.balance."
        )
    return distinct


def _of_npy(files: Files, place: str, size: int) -> Array:
    try:
        with files.open(0) as file:
            array: Array = np.lib.format.read_array(file)
    except (ValueError, EOFError, MemoryError) as error:
        raise DataError(f"{place} cannot be read: {error}.\nSave it again with np.save.") from None
    if array.dtype == bool and array.shape == (size,):
        return np.flatnonzero(array)
    is_whole = array.dtype.kind in "iu" or (array.dtype.kind == "f" and not (array % 1).any())
    if not is_whole or sum(side > 1 for side in array.shape) > 1:
        raise ConfigError(
            f"{place} holds {array.dtype} of the shape {array.shape}.\nSave a row of whole "
            f"numbers, or a truth value for each of the {size:,} samples."
        )
    return array.ravel()


def _of_text(files: Files) -> Array:
    lines = files.lines(_numbers_on, skip_blank=True)
    on_lines = lines.read(np.arange(len(lines)))["numbers"] if len(lines) else []
    return np.array([number for line in on_lines for number in line], object)


def _numbers_on(line: str) -> Sample:
    return {"numbers": list(map(_whole_number, line.replace(",", " ").split()))}


def _whole_number(word: str) -> int:
    """np.savetxt writes 4 as 4.000e+00."""
    if word.isdecimal():
        return int(word)
    with suppress(ArithmeticError, ValueError):
        number = Decimal(word)
        if "_" not in word and number.adjusted() < 20 and number == int(number):
            return int(number)
    raise DataError(f"{quoted(word)} is no sample number.\nGive {_OPTION} only whole numbers.")
