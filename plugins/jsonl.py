"""JSON Lines: an object on each line. Or one JSON array of objects."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from pipelines import ConfigError, Context, DataError, Files, field_names, register

SUFFIXES = (".jsonl", ".ndjson", ".json")
LINES_TRIED = 100
MOST_LEVELS = 200


@register.source("jsonl")
def jsonl(
    context: Context,
    path: str | list[str],
    columns: list[str] | dict[str, str | None] | None = None,
    types: dict[str, str] | None = None,
    fill: dict[str, Any] | None = None,
    encoding: str | None = None,
    by_split: bool | None = None,
    records: str | None = None,
    root: str | None = None,
) -> Any:
    """JSON Lines, or files that are one JSON array of objects. Each key is a field.

    ```yaml
    source: {type: jsonl, path: web, columns: [text, meta.lang]}
    ```

    - Line ends and the index are as for `text`. Blank lines are left out.
    - An array is never loaded whole: one scan finds its elements, also in a pipe. An array that is
      cut short is an error.
    - A field that is null or text in the first line is a list in every batch, unless `fill` or
      `types` makes numbers of it.
    - Numbers are float64 if any of 100 lines spread over the data has a float, and uint64 if one is
      too large for int64. If a type still differs between batches, as it may from a pipe, there is
      a warning.
    - A line is a bad sample if it lacks a key, has no number where the first line has one, or is
      nested more than 200 deep. Without `columns`, so is one with a key that the first line lacks.

    Args:
        path: A file, folder, glob or list of them, or `-` for standard input. In a folder it takes
            `.jsonl`, `.ndjson` and `.json`. They may be compressed.
        root: The folder at which relative paths start.
        columns: The keys to keep, by default those of the first line. `meta.lang` and `answers.0`
            reach into objects and lists. `{old: new}` renames them too.
        types: `{name: float32}` and the like, for numbers and lists of numbers.
        fill: `{name: value}` for a missing key or a null. `{score: null}` lets nulls through as
            `None`, and `.nan` is the number.
        by_split: `true` takes only the files that have the split in their path, and `false` all.
        records: For a file that is one object, the key that holds its array, such as SQuAD's
            `data`. Inner arrays are not unfolded, so a sample of SQuAD is an article.
        encoding: By default UTF-8. A byte order mark wins.
    """
    types, fill = types or {}, fill or {}
    parse = JsonParser(field_names(columns, types=types, fill=fill), types, fill)
    files = Files(context, path, SUFFIXES, root=root, by_split=by_split)
    source = files.json_records(parse, encoding=encoding, key=records)
    if hasattr(source, "read"):  # and is no pipe
        # The first good line decides the keys, whichever a shuffle or a worker reads first.
        first = next(_samples(source, range(min(len(source), LINES_TRIED))), {})
        spread = np.linspace(0, len(source) - 1, min(len(source), LINES_TRIED)).astype(int)
        source.field_types = _field_types(first, list(_samples(source, spread.tolist())))
        if len(source) == len(files.locations) and not (columns or records):
            _doubt_whole_documents(first, files.locations[0], context)
    return source


def _doubt_whole_documents(first: dict[str, Any], path: str, context: Context) -> None:
    """SQuAD is one object on one line, with its articles under `data`."""
    for key, value in first.items():
        if isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict):
            context.doubt(
                f'{path} is read as one sample, whose "{key}" holds {len(value):,} objects.\n'
                f"Set source.records={key} if those are the samples, else list the wanted keys in "
                "source.columns."
            )
            return


def _field_types(first: dict[str, Any], others: list[dict[str, Any]]) -> dict[str, Any]:
    """So that a field is of one type in every batch, whichever lines that has."""
    types: dict[str, Any] = {}
    for name, value in first.items():
        numbers = [each[name] for each in others if type(each[name]) in (int, float)]
        if isinstance(value, str | None):
            types[name] = list
        elif float in map(type, numbers):
            types[name] = np.float64
        elif numbers and min(numbers) >= 0 and 2**63 <= max(numbers) < 2**64:
            types[name] = np.uint64
    return types


def _samples(source: Any, indices: Iterable[int]) -> Iterator[dict[str, Any]]:
    """Those that can be read."""
    for index in indices:
        with suppress(DataError):
            yield {name: column[0] for name, column in source.read(np.array([index])).items()}


class JsonParser:
    work = "light"

    def __init__(self, names: dict[str, str], types: dict[str, str], fill: dict[str, Any]) -> None:
        self.columns, self.is_complete, self.fill = list(names), not names, fill
        self.new_names = [] if self.columns == list(names.values()) else list(names.values())
        self.types = {name: _number_type(name, kind) for name, kind in types.items()}
        self.is_number: dict[str, bool] | None = None
        # A filling, or a value within another, may be in several places at once.
        self.gives_new_values = not fill and not any("." in name for name in names)

    def __call__(self, line: str) -> dict[str, Any]:
        record = _object(line)
        if self.is_number is None:
            self._learn_from(record)
        assert self.is_number is not None
        sample = {name: self._value(record, name, kind) for name, kind in self.is_number.items()}
        if self.is_complete and not record.keys() <= sample.keys():
            extra = next(key for key in record if key not in sample)
            raise DataError(
                f'it has the key "{extra}", which the first line lacks.\n'
                f"Choose the keys with source.columns, or set source.fill.{extra}."
            )
        return dict(zip(self.new_names, sample.values(), strict=True)) if self.new_names else sample

    def parse_batch(self, lines: list[bytes]) -> dict[str, list[Any]] | None:
        """The same values as line by line. None, or an error, leaves a fault to be found so."""
        if self.is_number is None or (records := _objects(lines)) is None:
            return None
        if self.is_complete and not self.is_number.keys() >= set().union(*records):
            return None
        columns = [self._column(records, name, kind) for name, kind in self.is_number.items()]
        return dict(zip(self.new_names or self.is_number, columns, strict=True))

    def _column(self, records: list[dict[str, Any]], name: str, is_number: bool) -> list[Any]:
        values = [record.get(name) for record in records]
        kinds = set(map(type, values))
        if name in self.types or type(None) in kinds or (is_number and not kinds <= _NUMBERS):
            return [self._value(record, name, is_number) for record in records]
        return values

    def _learn_from(self, record: dict[str, Any]) -> None:
        names = self.columns or list({**record, **self.fill})
        values = {name: _found(record, name, self.fill.get(name, _ABSENT)) for name in names}
        for option, given in (("columns", self.columns or ()), ("types", self.types)):
            for name in given:
                if values.get(name, _ABSENT) is _ABSENT:
                    raise ConfigError(
                        f'source.{option}: there is no key "{name}" among {", ".join(record)}.\n'
                        f"If only some lines have it, set source.fill.{name}."
                    )
        self.is_number = {name: isinstance(value, int | float) for name, value in values.items()}

    def _value(self, record: dict[str, Any], name: str, is_number: bool) -> Any:
        value = record[name] if name in record else _found(record, name, _ABSENT)
        if value is None or value is _ABSENT:
            value = self.fill.get(name, value)
        if value is _ABSENT:
            raise DataError(
                f'it has no key "{name}".\nSet source.fill.{name}, or leave it out of '
                "source.columns."
            )
        if name in self.types:
            return _as_numbers(value, self.types[name], name)
        if is_number and not isinstance(value, int | float) and name not in self.fill:
            raise DataError(
                f'"{name}" is {json.dumps(value)[:40]}, but a number on the first line.\n'
                f"Fix the line, or for null set source.fill.{name}."
            )
        return value


_ABSENT: Any = ...
_NESTING, _NUMBERS = {dict, list}, {int, float, bool}
_strict_object = msgspec.json.Decoder(dict).decode


def _objects(lines: list[bytes]) -> list[dict[str, Any]] | None:
    """msgspec is twice as fast as `json`. It refuses NaN, lone surrogates and raw tabs."""
    records = []
    for line in lines:
        try:
            records.append(_strict_object(line))
        except (msgspec.MsgspecError, ValueError, RecursionError):
            records.append(_object(line.decode()))
    values = chain.from_iterable(map(dict.values, records))
    if not _NESTING.isdisjoint(map(type, values)):
        for record, line in zip(records, lines, strict=True):
            if line.count(b"{") + line.count(b"[") > MOST_LEVELS and _is_too_deep(record):
                return None
    return records


def _object(line: str) -> dict[str, Any]:
    try:
        record = json.loads(line, strict=False)
    except json.JSONDecodeError as error:
        place = f"column {error.colno}"
        if error.lineno > 1:
            place = json.dumps(line[max(0, error.pos - 20) : error.pos + 20], ensure_ascii=False)
        raise DataError(
            f"this is not JSON: {error.msg.lower().removesuffix(' at')} at {place}.\n"
            "Write one whole object on each line or one array of them, or pass "
            "loader.on_error=skip."
        ) from None
    except RecursionError:
        raise _too_deep() from None
    if not isinstance(record, dict):
        raise DataError(
            f"it holds a JSON {type(record).__name__}.\nWrite each sample as an object: {{...}}."
        )
    is_nested = not _NESTING.isdisjoint(map(type, record.values()))
    if is_nested and line.count("{") + line.count("[") > MOST_LEVELS and _is_too_deep(record):
        raise _too_deep()
    return record


def _is_too_deep(record: dict[str, Any]) -> bool:
    """Copying and pickling recurse, and would fail or not by the depth of the caller's stack."""
    level: list[Any] = [record]
    for _ in range(MOST_LEVELS):
        contents = (each.values() if type(each) is dict else each for each in level)
        level = [item for items in contents for item in items if type(item) in _NESTING]
        if not level:
            return False
    return True


def _too_deep() -> DataError:
    return DataError(
        f"it is nested more than {MOST_LEVELS} levels deep.\nFlatten it, or pass "
        "loader.on_error=skip."
    )


def _found(value: Any, name: str, otherwise: Any) -> Any:
    """A key with a dot in it wins over a nested one. A number picks an item of a list."""
    if isinstance(value, list):
        value = {str(at): item for at, item in enumerate(value)}
    if not isinstance(value, dict):
        return otherwise
    first, _, rest = name.partition(".")
    if name in value or first not in value:
        return value.get(name, otherwise)
    return _found(value[first], rest, otherwise)


def _number_type(name: str, kind: str) -> np.dtype[Any]:
    with suppress(TypeError):
        if np.dtype(kind).kind in "biuf":
            return np.dtype(kind)
    raise ConfigError(f'source.types.{name} is "{kind}".\nGive a type such as int64 or float32.')


def _as_numbers(value: Any, dtype: np.dtype[Any], name: str) -> Any:
    with suppress(TypeError, ValueError, ArithmeticError), np.errstate(all="raise", under="ignore"):
        if np.array(value).dtype.kind in "biuf":
            # Straight from the values: left to itself, NumPy rounds 64-bit ids to floats.
            typed = np.array(value, dtype)
            if dtype.kind == "f" or typed.tolist() == value:
                return typed[()]
    raise DataError(
        f'"{name}" is {json.dumps(value)[:40]}, which is no {dtype}.\n'
        f"Fix the line, drop source.types.{name}, or for null set source.fill.{name}."
    )
