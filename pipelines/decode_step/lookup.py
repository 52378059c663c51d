"""The `lookup` decoder: a key stands for a row of another source."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pipelines.components.options import OptionError
from pipelines.components.registry import register
from pipelines.core.columns import digest
from pipelines.core.context import Context
from pipelines.core.deferred import is_deferred
from pipelines.core.errors import DataError, SampleError, quoted, suggest
from pipelines.core.protocols import BuiltIn, Column, Columns, Indices
from pipelines.decode_step.key_index import KeyIndex, as_key
from pipelines.sources.creation import make_inner_source


@register.decoder("lookup")
class Lookup(BuiltIn):
    """Replaces a key with a value from another source, and a list of keys with a list.

    ```yaml
    source: {type: jsonl, path: questions.jsonl}   # {"question": "...", "negatives": [12, 907]}
    decode:
      negatives: {type: lookup, source: {type: tsv, path: passages.tsv}, key: id, column: text}
    ```

    - The first run reads the other source once, and caches an index of 16 bytes a row. Building it
      takes 17 bytes of memory a row, however long the rows are. Later runs map it.
    - Keys are text or whole numbers, and are compared as text: `7` finds `"7"`, but not `"007"`.
    - A key that no row has makes a bad sample. So does one whose rows differ in `column`.

    Args:
        source: A `source` section for the rows to look in.
        key: Their field that must equal the value.
        column: Their field to give.
    """

    takes_values = True

    def __init__(self, context: Context, source: dict[str, Any], key: str, column: str) -> None:
        self._source = make_inner_source(source, context)
        self._key, self._column, self.work = key, column, self._source.capabilities.work
        self.gives_text = isinstance(self._first_value(), str)
        """A batch is then a list, even if all its lists of keys are empty."""
        self.folder = self._common_folder()
        self._index = KeyIndex(self._source, key, context)
        self._source = self._source.narrowed_to([key, column])
        self._place = self._source.place_of(0).partition(", ")[0]

    def _common_folder(self) -> str | None:
        """That of all the source's files, at which the paths in its rows start."""
        sizes = np.asarray(getattr(self._source.instance, "file_sizes", [self._source.size]))
        folders = set(self._source.folders_of((sizes.cumsum() - sizes)[sizes > 0]))
        return folders.pop() if len(folders) == 1 else None

    def _first_value(self) -> Any:
        if not self._source.size:
            raise OptionError("source has no rows.\nGive the files that hold the keys.")
        try:
            fields = self._source.read(np.zeros(1, np.int64))
        except (DataError, SampleError):  # indexing will name or skip it
            return None
        for option, name in (("key", self._key), ("column", self._column)):
            if name not in fields:
                raise OptionError(
                    f'{option}: its source has no field "{name}". {suggest(name, fields)}'
                )
        return fields[self._column][0]

    def decode_batch(self, values: Column) -> list[Any]:
        """One read serves the whole batch."""
        wanted = [(at, key) for at, value in enumerate(values) for key in _keys_in(value, at)]
        rows = self._rows_by_key(list({key: None for _, key in wanted}))
        found = (self._only(rows.get(key, []), key, position) for position, key in wanted)
        return [_in_form_of(value, found) for value in values]

    def _rows_by_key(self, keys: list[str]) -> dict[str, list[tuple[int, Any]]]:
        """The number and the value of each row that has one of the keys."""
        numbers = self._index.candidates(keys)
        if not len(numbers):
            return {}
        columns, rows = self._read(numbers), dict[str, list[tuple[int, Any]]]()
        for number, key, value in zip(
            numbers.tolist(), columns[self._key], columns[self._column], strict=True
        ):
            rows.setdefault(as_key(key) or "", []).append((number, value))
        return rows

    def _read(self, numbers: Indices) -> Columns:
        try:
            return self._source.read(numbers)
        except SampleError as error:  # its position is not one in the batch
            place = self._source.place_of(int(numbers[error.position]))
            raise DataError(f"{place}: {error.message}") from error.__cause__

    def _only(self, rows: list[tuple[int, Any]], key: str, position: int) -> Any:
        if not rows:
            raise SampleError(
                position,
                f'no row of {self._place} has the "{self._key}" {quoted(key)}.\nKeys are compared '
                "as text, so 7 is not 007. Add the row, or pass loader.on_error=skip.",
            )
        (number, value), *others = rows
        for other_number, other in others:
            if is_deferred(value) or digest(other) != digest(value):
                first, second = map(self._source.place_of, (number, other_number))
                raise SampleError(
                    position,
                    f'{first} and {second} both have the "{self._key}" {quoted(key)}, and differ '
                    f'in "{self._column}".\nLook up by a field that no two rows share.',
                )
        # Several samples may get this row, and a transform may work in place.
        return value.copy() if isinstance(value, np.ndarray | list) else value

    def fingerprint(self) -> Any:
        return self._source.size, self._source.fingerprint()

    def signature(self) -> Any:
        return self._index.signature

    def release_files(self) -> None:
        self._source.release_files()
        self._index.release_files()


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _keys_in(value: Any, position: int) -> Iterator[str]:
    if _is_list(value):
        for item in value:
            yield from _keys_in(item, position)
    elif (key := as_key(value)) is not None:
        yield key
    else:
        kind = "null" if value is None else f"the {type(value).__name__} {quoted(str(value))}"
        raise SampleError(
            position,
            f"lookup takes text and whole numbers for keys, not {kind}.\nName the key within a "
            "record with `from: FIELD.KEY`, or pass loader.on_error=skip.",
        )


def _in_form_of(value: Any, found: Iterator[Any]) -> Any:
    if not _is_list(value):
        return next(found)
    items = (_in_form_of(item, found) for item in value)
    return [item.realise() if is_deferred(item) else item for item in items]
