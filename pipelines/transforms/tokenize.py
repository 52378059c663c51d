"""The `tokenize` transform."""

from functools import cached_property
from itertools import islice
from typing import TypeAlias

import numpy as np

from pipelines.components.options import Count, OptionError, Positive
from pipelines.components.registry import register
from pipelines.core.errors import SampleError
from pipelines.core.protocols import Array, BuiltIn, Column, Columns
from pipelines.core.sequences import Sequences
from pipelines.core.steps import AmongPositions
from pipelines.core.work import Work
from pipelines.transforms.draws import Draws
from pipelines.transforms.encoders import BytesEncoder, HuggingFaceEncoder, Truncation
from pipelines.transforms.field_choice import Fields, as_names, named_fields
from pipelines.transforms.special_tokens import ROLES

Added: TypeAlias = Count | str | list[Count | str] | None
"""Each an id, `eos`, `bos`, or the text of a token."""


@register.transform("tokenize")
class Tokenize(BuiltIn):
    """Replaces text with its token ids, as int64.

    ```yaml
    transforms:
      tokenize: {tokenizer: openai-community/gpt2, fields: text, append: eos}
      cache: {}   # to tokenise only once
      pad: {value: 50256}
    ```

    The files beside a tokenizer, such as `tokenizer_config.json`, say which token `eos` or `bos`
    is. One that the tokenizer adds itself, as Llama's does `bos`, is not added twice. For `bytes`
    they are 256 and 257.

    Args:
        tokenizer: A Hugging Face name, a `tokenizer.json` or its folder, which need the extra
            `tokenizers`. Or `bytes`, for the UTF-8 bytes.
        fields: By default the only text. A list of texts gives a list of ids for each.
        max_length: Cuts to this many ids, including the added ones. Nothing else cuts or pads,
            whatever the tokenizer's file says.
        prepend: Adds `eos`, `bos`, an id, a token's text or a list of these before each text.
        append: The same, after each text.
        pairs: `{passage: [title, text]}` makes one field from two. `bytes` joins them with a line
            feed. A text is paired with each item of a list.
        truncation: Which text of a pair is cut.
        type_ids: Adds `<name>_type_ids` for each pair.
        special_tokens: Adds those that the tokenizer asks for. `bytes` has none.
    """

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
        prepend: Added = None,
        append: Added = None,
    ) -> None:
        self._fields, self._pairs, self._type_ids = fields, pairs or {}, type_ids
        self._encoder = (
            BytesEncoder()
            if tokenizer == "bytes"
            else HuggingFaceEncoder(tokenizer, special_tokens)
        )
        self._before, self._after = self._ids("prepend", prepend), self._ids("append", append)
        room = max_length and max_length - len(self._before) - len(self._after)
        if room is not None and room < 1:
            raise OptionError(
                f"max_length is {max_length}, which prepend and append take up.\nRaise it."
            )
        self._encoder.truncate(room, truncation)
        self.work = Work.LIGHT if tokenizer == "bytes" else Work.NATIVE

    def signature(self) -> str:
        """For caches, since a name or a path may come to mean another vocabulary."""
        return self._signature

    @cached_property
    def _signature(self) -> str:
        added = f" {self._before} {self._after}" if self._before or self._after else ""
        return self._encoder.signature() + added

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
            sides = {part: columns[part] for part in named_fields(columns, parts)}
            counts = _list_lengths(sides)
            texts = [_texts(part, sides[part], counts) for part in parts]
            with AmongPositions(np.repeat(np.arange(len(sides[parts[0]])), counts or 1)):
                ids, types = self._encoded(texts)
            tokenized[name] = _grouped(ids, counts)
            if self._type_ids and len(parts) > 1:
                tokenized[f"{name}_type_ids"] = _grouped(types, counts)
        return tokenized

    def _encoded(self, texts: list[list[str]]) -> tuple[list[Array], list[Array]]:
        ids, types = self._encoder.encode(texts, self._type_ids and len(texts) > 1)
        if self._before or self._after:
            before, after = np.array(self._before, np.int64), np.array(self._after, np.int64)
            ids = [np.concatenate([before, each, after]) for each in ids]
            types = [np.concatenate([0 * before, t, 0 * after + t.max(initial=0)]) for t in types]
        return ids, types

    def _ids(self, option: str, added: Added) -> list[int]:
        tokens = added if isinstance(added, list) else [] if added is None else [added]
        ids = []
        for token in tokens:
            found = token if isinstance(token, int) else self._encoder.id_of(token)
            if found is None:
                cause = "the tokenizer has no such token"
                if token in ROLES:
                    cause = "no file beside the tokenizer says which token that is"
                raise OptionError(
                    f'{option} is "{token}", but {cause}.\nGive an id, or the text of a token.'
                )
            ids.append(found)
        return [] if added in ROLES and ids == self._own_token(option) else ids

    def _own_token(self, option: str) -> list[int]:
        """At that end of a text. Llama's tokenizer adds its bos by itself, and T5's its eos."""
        try:
            own: list[int] = self._encoder.encode([["a"]], False)[0][0].tolist()
        except SampleError:  # its vocabulary has no such word
            own = self._encoder.encode([[""]], False)[0][0].tolist()
        return own[:1] if option == "prepend" else own[-1:]


def _only_text(columns: Columns) -> list[str]:
    names = [name for name, column in columns.items() if str in map(type, column)]
    names = names or [name for name, column in columns.items() if any(map(_is_texts, column))]
    names = names or [name for name, column in columns.items() if column[0] is None]
    if not names:
        raise OptionError(
            f"fields is needed, since 0 fields hold text, among: {', '.join(columns)}.\nIn a mix "
            "with a source of ids, move tokenize into the `transforms` of each source of text."
        )
    if len(names) > 1:
        raise OptionError(
            f"fields is needed, since {len(names)} fields hold text.\n"
            f"Choose from: {', '.join(names)}."
        )
    return names


def _is_texts(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _list_lengths(sides: Columns) -> list[int] | None:
    """How many texts each sample has, if a field holds lists of them."""
    for name, column in sides.items():
        if isinstance(column[0], list):
            for position, value in enumerate(column):
                if not isinstance(value, list):
                    raise SampleError(position, _misfit(name, value, "a list of texts"))
            return list(map(len, column))
    return None


def _texts(name: str, column: Column, counts: list[int] | None) -> list[str]:
    """Beside a list, a single text is paired with each of its items."""
    texts = []
    for position, value in enumerate(column):
        if isinstance(value, np.ndarray | np.number):
            raise OptionError(f'fields: "{name}" holds numbers, not text.')
        if isinstance(value, str):
            texts += [value] * (1 if counts is None else counts[position])
        elif counts is None or not _is_texts(value):
            raise SampleError(position, _misfit(name, value, "text"))
        elif len(value) != counts[position]:
            raise SampleError(
                position,
                f'"{name}" has {len(value)} texts, and its partner {counts[position]}.\n'
                "Give the lists of a pair one length.",
            )
        else:
            texts += value
    return texts


def _misfit(name: str, value: object, wanted: str) -> str:
    found, fix = "null" if value is None else type(value).__name__, "Mend it, or set source.fill."
    if isinstance(value, list) and not _is_texts(value):
        found = "a list with other items"
        fix = "Give it texts only. For the messages of a conversation, use the chat transform."
    return f'"{name}" is {found}, not {wanted}.\n{fix}'


def _grouped(arrays: list[Array], counts: list[int] | None) -> Column:
    remaining = iter(arrays)
    return arrays if counts is None else [Sequences(islice(remaining, n)) for n in counts]
