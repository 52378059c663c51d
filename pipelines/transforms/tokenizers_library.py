"""One face for Hugging Face's tokenizers library, whose interface changed with version 1.0."""

import os
import pickle
import sys
from itertools import chain
from typing import Any

import numpy as np

from pipelines.components.options import OptionError
from pipelines.core.errors import first_line
from pipelines.core.protocols import Array
from pipelines.system.forking import in_forked_child


def _encode_on_one_thread() -> None:
    """Before 1.0, a child would wait forever for the threads that its parent had started."""
    if "tokenizers" in sys.modules:
        os.environ["TOKENIZERS_PARALLELISM"] = "false"


in_forked_child(_encode_on_one_thread)


class EarlierTokenizer:
    """Before 1.0. A file's own padding and truncation would change texts without a word."""

    def __init__(self, loaded: Any) -> None:
        self._tokenizer = loaded
        loaded.no_padding()
        loaded.no_truncation()

    def truncate(self, max_length: int, truncation: str) -> None:
        self._tokenizer.enable_truncation(max_length, strategy=truncation)

    def definition(self) -> bytes:
        return str(self._tokenizer.to_str()).encode()

    def id_of(self, token: str) -> int | None:
        found: int | None = self._tokenizer.token_to_id(token)
        return found

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, False))

    def encode(self, inputs: list[Any], special_tokens: bool) -> list[Any]:
        return list(self._tokenizer.encode_batch_fast(inputs, add_special_tokens=special_tokens))

    def joined(self, encodings: list[Any], name: str, total: int) -> Array:
        """The `ids` or the `type_ids` of all encodings."""
        values = chain.from_iterable(getattr(each, name) for each in encodings)
        return np.fromiter(values, np.int64, total)


class CompiledTokenizer(EarlierTokenizer):
    """From 1.0 on."""

    def __init__(self, loaded: Any) -> None:
        loaded.padding = loaded.truncation = None
        self._tokenizer, self._uncompiled = loaded.compile(), loaded

    def __getstate__(self) -> dict[str, Any]:
        return {"_tokenizer": self._tokenizer}

    def truncate(self, max_length: int, truncation: str) -> None:
        from tokenizers import Truncation

        self._uncompiled.truncation = Truncation(max_length, truncation)
        self._tokenizer = self._uncompiled.compile()

    def definition(self) -> bytes:
        return pickle.dumps(self._tokenizer, protocol=5)

    def encode(self, inputs: list[Any], special_tokens: bool) -> list[Any]:
        return list(self._tokenizer.encode_batch(inputs, add_special_tokens=special_tokens))

    def joined(self, encodings: list[Any], name: str, total: int) -> Array:
        parts = [np.from_dlpack(getattr(each, f"{name}_dlpack")) for each in encodings if len(each)]
        return np.concatenate(parts, dtype=np.int64) if parts else np.empty(0, np.int64)


def local_file(name: str) -> str | None:
    """The tokenizer's file, or None for a name on the hub."""
    path = os.path.expanduser(name)
    path = os.path.join(path, "tokenizer.json") if os.path.isdir(path) else path
    return path if os.path.exists(path) or path.endswith(".json") or os.path.isabs(path) else None


def leave_threads_to_the_loader() -> None:
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


def load_tokenizer(name: str) -> EarlierTokenizer:
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise OptionError(
            f'tokenizer is "{name}", which needs the tokenizers library.\n'
            'pip install "batch-pipelines[tokenizers]", or use tokenizer=bytes.'
        ) from None
    leave_threads_to_the_loader()
    kind = CompiledTokenizer if hasattr(Tokenizer, "compile") else EarlierTokenizer
    try:
        path = local_file(name)
        return kind(Tokenizer.from_file(path) if path else Tokenizer.from_pretrained(name))
    except Exception as error:
        raise OptionError(
            f'tokenizer: "{name}" cannot be loaded: {first_line(str(error))}\n'
            "Give a tokenizer.json, a folder with one, a Hugging Face name, or bytes."
        ) from None
