"""What turns texts into ids for the `tokenize` transform."""

import hashlib
import re
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from pipelines.components.options import OptionError
from pipelines.core.errors import SampleError
from pipelines.core.protocols import Array
from pipelines.transforms.long_texts import PART_CHARACTERS, encoded_in_parts, encoded_start
from pipelines.transforms.special_tokens import ROLES, token_in_role
from pipelines.transforms.tokenizers_library import load_tokenizer

Truncation: TypeAlias = Literal["longest_first", "only_first", "only_second"]

_SURROGATE = re.compile("[\ud800-\udfff]")
_BEYOND_BYTES = {"eos": 256, "bos": 257}


def half_a_character(texts: list[list[str]]) -> SampleError | None:
    """JSON can spell half of a surrogate pair, which is no character."""
    for position, parts in enumerate(zip(*texts, strict=True)):
        if any(map(_SURROGATE.search, parts)):
            return SampleError(position, "its text holds half a surrogate pair.\nMend the text.")
    return None


def _split(flat: Array, lengths: list[int]) -> list[Array]:
    ends = np.cumsum(lengths).tolist()
    return [flat[end - length : end] for end, length in zip(ends, lengths, strict=True)]


class BytesEncoder:
    """The UTF-8 bytes. The two texts of a pair are joined by a line feed."""

    _max_length: int | None = None

    def truncate(self, max_length: int | None, truncation: Truncation) -> None:
        self._max_length, self._truncation = max_length, truncation

    def signature(self) -> str:
        return "bytes"

    def id_of(self, token: str) -> int | None:
        return ord(token) if len(token) == 1 and token.isascii() else _BEYOND_BYTES.get(token)

    def decode(self, ids: list[int]) -> str:
        named = {number: f"<{role}>".encode() for role, number in _BEYOND_BYTES.items()}
        return b"".join(named.get(n) or bytes([n % 256]) for n in ids).decode(errors="replace")

    def encode(self, texts: list[list[str]], with_types: bool) -> tuple[list[Array], list[Array]]:
        try:
            sides = [[text.encode() for text in side] for side in texts]
        except UnicodeEncodeError as error:
            raise half_a_character(texts) or error from None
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


class HuggingFaceEncoder:
    def __init__(self, name: str, special_tokens: bool) -> None:
        self._name, self._tokenizer = name, load_tokenizer(name)
        self._special_tokens = special_tokens
        self._max_length: int | None = None

    def truncate(self, max_length: int | None, truncation: Truncation) -> None:
        self._max_length = max_length
        if max_length:
            self._tokenizer.truncate(max_length, truncation)

    def signature(self) -> str:
        return hashlib.sha256(self._tokenizer.definition()).hexdigest()

    def id_of(self, token: str) -> int | None:
        meant = token_in_role(self._name, token) if token in ROLES else token
        return self._tokenizer.id_of(meant) if isinstance(meant, str) else meant

    def decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode([max(0, each) for each in ids])

    def encode(self, texts: list[list[str]], with_types: bool) -> tuple[list[Array], list[Array]]:
        inputs = texts[0] if len(texts) == 1 else list(zip(*texts, strict=True))
        try:
            if len(texts) == 1 and sum(map(len, inputs)) > PART_CHARACTERS:
                ids, types = list(map(self._of_one, texts[0])), list[Array]()
            else:
                ids, types = self._at_once(inputs, with_types, self._special_tokens)
        except Exception as error:  # the library has no class of its own
            raise half_a_character(texts) or self._culprit(inputs) or error from None
        if self._max_length and max(map(len, ids), default=0) > self._max_length:
            raise OptionError(
                f"max_length is {self._max_length}, and the special tokens alone are more.\n"
                "Raise it, or set special_tokens to false."
            )
        return ids, types

    def _at_once(
        self, inputs: list[Any], with_types: bool, special_tokens: bool
    ) -> tuple[list[Array], list[Array]]:
        encodings = self._tokenizer.encode(inputs, special_tokens)
        lengths = list(map(len, encodings))

        def gathered(name: str) -> list[Array]:
            return _split(self._tokenizer.joined(encodings, name, sum(lengths)), lengths)

        return gathered("ids"), gathered("type_ids") if with_types else []

    def _of_one(self, text: str) -> Array:
        def encode(part: str, special_tokens: bool = self._special_tokens) -> Array:
            return self._at_once([part], False, special_tokens)[0][0]

        if len(text) > PART_CHARACTERS:
            with suppress(Exception):  # a vocabulary without an unknown token fails on half a word
                if self._max_length:
                    return encoded_start(text, encode, self._max_length)
                return encoded_in_parts(text, encode, partial(encode, special_tokens=False))
        return encode(text)

    def _culprit(self, inputs: list[Any]) -> SampleError | None:
        for position, each in enumerate(inputs):
            try:
                self._tokenizer.encode([each], self._special_tokens)
            except Exception as error:
                fix = "Raise tokenize's max_length, or change its truncation."
                return SampleError(position, f"the tokenizer failed: {error}.\n{fix}")
        return None
