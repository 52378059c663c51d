"""What turns texts into ids for the `tokenize` transform."""

import hashlib
from typing import Any, Literal, TypeAlias

import numpy as np

from pipelines.components.options import OptionError
from pipelines.core.errors import SampleError
from pipelines.core.protocols import Array
from pipelines.transforms.tokenizers_library import load_tokenizer

Truncation: TypeAlias = Literal["longest_first", "only_first", "only_second"]


def _broken(texts: list[list[str]]) -> SampleError | None:
    """JSON can spell half of a surrogate pair, which is no character."""
    for position, parts in enumerate(zip(*texts, strict=True)):
        if any("\ud800" <= character <= "\udfff" for character in "".join(parts)):
            return SampleError(position, "its text holds half a surrogate pair.\nMend the text.")
    return None


def _split(flat: Array, lengths: list[int]) -> list[Array]:
    ends = np.cumsum(lengths).tolist()
    return [flat[end - length : end] for end, length in zip(ends, lengths, strict=True)]


class BytesEncoder:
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


class HuggingFaceEncoder:
    def __init__(
        self, name: str, max_length: int | None, truncation: Truncation, special_tokens: bool
    ) -> None:
        self._tokenizer = load_tokenizer(name, max_length, truncation, special_tokens)
        self._max_length = max_length

    def signature(self) -> str:
        return hashlib.sha256(self._tokenizer.definition()).hexdigest()

    def decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode([max(0, each) for each in ids])

    def encode(self, texts: list[list[str]], with_types: bool) -> tuple[list[Array], list[Array]]:
        inputs = texts[0] if len(texts) == 1 else list(zip(*texts, strict=True))
        try:
            encodings = self._tokenizer.encode(inputs)
        except Exception as error:  # the library has no class of its own
            raise _broken(texts) or self._culprit(inputs) or error from None
        lengths = list(map(len, encodings))
        if self._max_length and max(lengths, default=0) > self._max_length:
            raise OptionError(
                f"max_length is {self._max_length}, and the special tokens alone are more.\n"
                "Raise it, or set special_tokens to false."
            )

        def gathered(name: str) -> list[Array]:
            return _split(self._tokenizer.joined(encodings, name, sum(lengths)), lengths)

        return gathered("ids"), gathered("type_ids") if with_types else []

    def _culprit(self, inputs: list[Any]) -> SampleError | None:
        for position, each in enumerate(inputs):
            try:
                self._tokenizer.encode([each])
            except Exception as error:
                fix = "Raise tokenize's max_length, or change its truncation."
                return SampleError(position, f"the tokenizer failed: {error}.\n{fix}")
        return None
