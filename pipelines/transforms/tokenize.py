"""The `tokenize` transform."""

import numpy as np

from pipelines.components.options import OptionError, Positive
from pipelines.components.registry import register
from pipelines.core.errors import SampleError
from pipelines.core.protocols import Array, BuiltIn, Columns
from pipelines.core.work import Work
from pipelines.transforms.draws import Draws
from pipelines.transforms.encoders import BytesEncoder, HuggingFaceEncoder, Truncation
from pipelines.transforms.field_choice import Fields, as_names, named_fields


@register.transform("tokenize")
class Tokenize(BuiltIn):
    """Replaces each of `fields` with its ids. `pairs: {name: [a, b]}` makes one field of two."""

    takes_deferred = True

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
            BytesEncoder(max_length, truncation)
            if tokenizer == "bytes"
            else HuggingFaceEncoder(tokenizer, max_length, truncation, special_tokens)
        )
        self.work = Work.LIGHT if tokenizer == "bytes" else Work.NATIVE

    def signature(self) -> str:
        """For caches, since a name or a path may come to mean another vocabulary."""
        return self._encoder.signature()

    def decoded(self, field: str, ids: Array) -> str | None:
        """The text of a field's ids, if this transform made that field."""
        named = as_names(self._fields or [])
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
            fix = "Mend it, or set source.fill."
            if isinstance(text, list):
                fix = f"Take one item, as in decode: {{first: {{type: value, from: {name}.0}}}}."
            raise SampleError(position, f'"{name}" is {found}, not text.\n{fix}')
    return texts
