"""What the first rows of a table say of its columns: splits, lengths and conversations."""

from numbers import Number
from typing import Any, TypeAlias

from pipelines.drafting.draft import SPLIT, Draft
from pipelines.drafting.names import in_order
from pipelines.drafting.presets import from_preset
from pipelines.drafting.yaml_writing import inline
from pipelines.sources.split_names import is_split

Rows: TypeAlias = list[dict[str, Any]]

_SPLIT_COLUMNS = ("split", "set", "subset", "partition", "usage")
_TEXT_COLUMNS = ("text", "content")
_MOST_CLASSES = 20


def columns_of(rows: Rows) -> dict[str, list[Any]]:
    """With None where a row lacks the key."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def judge_values(draft: Draft, rows: Rows) -> None:
    columns = columns_of(rows)
    _split_by_column(draft, columns)
    _pad_sequences(draft, columns)
    _offer_tokens(draft, columns)
    _offer_class_numbers(draft, columns)


def _split_by_column(draft: Draft, columns: dict[str, list[Any]]) -> None:
    for name, values in columns.items():
        words = [value for value in values if isinstance(value, str) and is_split(value)]
        if name.lower() in _SPLIT_COLUMNS and words and not draft.splits:
            draft.config["subset"] = {"where": f"`{name}` == '{SPLIT}'"}
            draft.splits = in_order(words)
            draft.doubt(
                "subset.where",
                f"The column {inline(name)} is taken to name each row's split. The first rows have "
                f"{inline(sorted(set(map(str, values)))[:8])}, and later ones may have others: "
                "pass split as the column spells it. Remove subset to read all rows.",
            )


def _pad_sequences(draft: Draft, columns: dict[str, list[Any]]) -> None:
    ragged = [name for name, values in columns.items() if _are_ragged_numbers(values)]
    if ragged:
        draft.section("transforms").setdefault("pad", {"fields": []})
        fields = draft.config["transforms"]["pad"]["fields"]
        fields = [fields] if isinstance(fields, str) else fields
        draft.config["transforms"]["pad"]["fields"] = [*fields, *ragged]
        draft.doubt(
            "transforms.pad",
            "These lists differ in length, and are padded with 0. For another value add it, as "
            "in value: {labels: -100}.",
        )


def _are_ragged_numbers(values: list[Any]) -> bool:
    if not all(isinstance(value, list) for value in values):
        return False
    are_numbers = all(isinstance(item, Number) for value in values for item in value)
    return are_numbers and len(set(map(len, values))) > 1


def _offer_class_numbers(draft: Draft, columns: dict[str, list[Any]]) -> None:
    """For the first column of text that has a few values again and again."""
    for name, values in columns.items():
        if not all(isinstance(value, str) and 0 < len(value) < 50 for value in values):
            continue
        distinct = sorted(set(values))
        is_typed = name in draft.source.get("types", {}) or any(map(is_split, distinct))
        if not is_typed and 1 < len(distinct) <= min(_MOST_CLASSES, len(values) // 2):
            remap = {"remap": {"fields": name, "values": distinct}}
            draft.explain(
                "source",
                f"Text columns stay text. For class numbers, add to transforms, with any classes "
                f"that later rows have: {inline(remap)[1:-1]}",
            )
            return


def _offer_tokens(draft: Draft, columns: dict[str, list[Any]]) -> None:
    """Only the user knows the tokenizer, so the text stays text."""
    chats = [name for name, values in columns.items() if _is_conversation(values[0])]
    texts = [name for name in _TEXT_COLUMNS if isinstance(columns.get(name, [0])[0], str)]
    if chats:
        length = from_preset("chat").config["loader"]["pack"]
        chat = {"chat": {"tokenizer": "NAME", "field": chats[0], "max_length": length}}
        draft.doubt(
            "source",
            f"{inline(chats[0])} holds conversations, which stay lists of messages since the "
            f"tokenizer is yours to choose. For tokens with a loss on the answers, add "
            f"{_sections_of('chat', chat)}.",
        )
    elif texts and "decode" not in draft.config:
        offer_tokenizer(draft, texts[0])


def offer_tokenizer(draft: Draft, field: str) -> None:
    tokenize = {"tokenize": {"tokenizer": "NAME", "fields": field, "append": "eos"}}
    draft.explain(
        "source",
        f"Text stays text. To train a language model, add {_sections_of('pretraining', tokenize)}.",
    )


def _sections_of(preset: str, transforms: dict[str, Any]) -> str:
    config = from_preset(preset).config
    return (
        f"transforms: {inline(transforms)}, collate: {inline(config['collate'])}, and in loader "
        f"pack: {config['loader']['pack']}, as dataset={preset} does"
    )


def _is_conversation(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and any(
        first.keys() >= keys for keys in ({"role", "content"}, {"from", "value"})
    )
