"""The `tokenize` transform."""

import hashlib
import os
from itertools import chain
from typing import Any, Literal, TypeAlias

import numpy as np

from pipelines.errors import SampleError, first_line
from pipelines.options import OptionError, Positive
from pipelines.protocols import Array, Columns, Work
from pipelines.registry import register
from pipelines.transforms.choosing import Fields, named_fields
from pipelines.transforms.draws import Draws

Truncation: TypeAlias = Literal["longest_first", "only_first", "only_second"]


@register.transform("tokenize")
class Tokenize:
    """Replaces each of `fields` with its ids. `pairs: {name: [a, b]}` makes one field of two."""

    takes_lazy_images = True

    def __init__(
        self,
        tokenizer: str,
        fields: Fields = None,
        pairs: dict[str, tuple[str, str]] | None = None,
        max_length: Positive | None = None,
        truncation: Truncation = "longest_first",
        special_tokens: bool = True,
        type_ids: bool = False,
    ) -> None:
        self._fields, self._pairs, self._type_ids = fields, pairs or {}, type_ids
        self._encoder = (
            _Bytes(max_length, truncation)
            if tokenizer == "bytes"
            else _HuggingFace(tokenizer, max_length, truncation, special_tokens)
        )
        self.work = Work.LIGHT if tokenizer == "bytes" else Work.NATIVE

    def signature(self) -> str:
        """For caches, since a name or a path may come to mean another vocabulary."""
        return self._encoder.signature()

    def decoded(self, field: str, ids: Array) -> str | None:
        """The text of a field's ids, if this transform made that field."""
        named = [self._fields] if isinstance(self._fields, str) else self._fields or []
        is_own = field in (*named, *self._pairs) or (self._fields is None and not self._pairs)
        return self._encoder.decode(ids.tolist()) if is_own else None

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        if self._fields is not None:
            names = named_fields(columns, self._fields)
        else:
            names = [] if self._pairs else _only_text(columns)
        tokenized = dict(columns)
        for name, parts in ({name: (name,) for name in names} | self._pairs).items():
            texts = [_texts(columns, part) for part in named_fields(columns, parts)]
            ids, types = self._encoder.encode(texts, self._type_ids and len(parts) > 1)
            tokenized[name] = ids
            if types:
                tokenized[f"{name}_type_ids"] = types
        return tokenized


def _only_text(columns: Columns) -> list[str]:
    names = [name for name, column in columns.items() if str in map(type, column)]
    names = names or [name for name, column in columns.items() if column[0] is None]
    if len(names) != 1:
        raise OptionError(
            f"fields is needed, since {len(names)} fields hold text.\n"
            f"Choose from: {', '.join(names or columns)}."
        )
    return names


def _texts(columns: Columns, name: str) -> list[str]:
    texts = list(columns[name])
    for position, text in enumerate(texts):
        if isinstance(text, np.ndarray | np.number):
            raise OptionError(f'fields: "{name}" holds numbers, not text.')
        if not isinstance(text, str):
            found = "null" if text is None else type(text).__name__
            raise SampleError(
                position, f'"{name}" is {found}, not text.\nMend it, or set source.fill.'
            )
    return texts


def _broken(texts: list[list[str]]) -> SampleError | None:
    """JSON can spell half of a surrogate pair, which is no character."""
    for position, parts in enumerate(zip(*texts, strict=True)):
        if any("\ud800" <= character <= "\udfff" for character in "".join(parts)):
            return SampleError(position, "its text holds half a surrogate pair.\nMend the text.")
    return None


def _split(flat: Array, lengths: list[int]) -> list[Array]:
    ends = np.cumsum(lengths).tolist()
    return [flat[end - length : end] for end, length in zip(ends, lengths, strict=True)]


class _Bytes:
    """The UTF-8 bytes. The two texts of a pair are joined by a line feed."""

    def __init__(self, max_length: int | None, truncation: Truncation) -> None:
        self._max_length, self._truncation = max_length, truncation

    def signature(self) -> str:
        return "bytes"

    def decode(self, ids: list[int]) -> str:
        return bytes(each % 256 for each in ids).decode(errors="replace")

    def encode(self, texts: list[list[str]], with_types: bool) -> tuple[list[Array], list[Array]]:
        try:
            sides = [[text.encode() for text in side] for side in texts]
        except UnicodeEncodeError as error:
            raise _broken(texts) or error from None
        pairs = list(map(self._fitted, *sides)) if len(sides) > 1 else []
        rows = [b"\n".join(pair) for pair in pairs] or sides[0]
        rows = [row[: self._max_length] for row in rows] if self._max_length else rows
        flat = np.frombuffer(b"".join(rows), np.uint8).astype(np.int64)
        types = [
            (np.arange(len(row)) > len(first)).astype(np.int64)
            for row, (first, _) in zip(rows, pairs if with_types else (), strict=False)
        ]
        return _split(flat, list(map(len, rows))), types

    def _fitted(self, first: bytes, second: bytes) -> tuple[bytes, bytes]:
        if self._max_length is None:
            return first, second
        room = self._max_length - 1
        least = {"longest_first": room // 2, "only_first": 0, "only_second": room}
        first = first[: max(least[self._truncation], room - len(second))]
        return first, second[: room - len(first)]


class _HuggingFace:
    def __init__(
        self, name: str, max_length: int | None, truncation: Truncation, special_tokens: bool
    ) -> None:
        self._tokenizer, self._special_tokens = _load(name), special_tokens
        # A tokenizer's file may ask for both, and would then cut text without a word.
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        if max_length:
            self._tokenizer.enable_truncation(max_length, strategy=truncation)

    def signature(self) -> str:
        return hashlib.sha256(self._tokenizer.to_str().encode()).hexdigest()

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode([max(0, each) for each in ids], False))

    def encode(self, texts: list[list[str]], with_types: bool) -> tuple[list[Array], list[Array]]:
        inputs = texts[0] if len(texts) == 1 else list(zip(*texts, strict=True))
        try:
            encodings = self._encode(inputs)
        except Exception as error:  # the library has no class of its own
            raise _broken(texts) or self._culprit(inputs) or error from None
        lengths = list(map(len, encodings))

        def gathered(name: str) -> list[Array]:
            values = chain.from_iterable(getattr(each, name) for each in encodings)
            return _split(np.fromiter(values, np.int64, sum(lengths)), lengths)

        return gathered("ids"), gathered("type_ids") if with_types else []

    def _encode(self, inputs: list[Any]) -> list[Any]:
        return list(
            self._tokenizer.encode_batch_fast(inputs, add_special_tokens=self._special_tokens)
        )

    def _culprit(self, inputs: list[Any]) -> SampleError | None:
        for position, each in enumerate(inputs):
            try:
                self._encode([each])
            except Exception as error:
                fix = "Raise tokenize's max_length, or change its truncation."
                return SampleError(position, f"the tokenizer failed: {error}.\n{fix}")
        return None


def _load(name: str) -> Any:
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise OptionError(
            f'tokenizer is "{name}", which needs the tokenizers library.\n'
            'pip install "batch-pipelines[tokenizers]", or use tokenizer=bytes.'
        ) from None
    # The loader's workers are the parallelism. The library's own threads would not survive a fork.
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    path = os.path.expanduser(name)
    path = os.path.join(path, "tokenizer.json") if os.path.isdir(path) else path
    try:
        is_local = os.path.exists(path) or path.endswith(".json") or os.path.isabs(path)
        return Tokenizer.from_file(path) if is_local else Tokenizer.from_pretrained(name)
    except Exception as error:
        raise OptionError(
            f'tokenizer: "{name}" cannot be loaded: {first_line(str(error))}\n'
            "Give a tokenizer.json, a folder with one, a Hugging Face name, or bytes."
        ) from None
