"""The ways in which data sets store a conversation, as the messages that templates take."""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias

from pipelines.core.errors import listed

Message: TypeAlias = dict[str, Any]

ASSISTANT = "assistant"
_SHAREGPT_ROLES = {"human": "user", "gpt": ASSISTANT}


class BadConversation(Exception):
    """The text names the cause and the fix."""


def messages_in(field: str, value: Any) -> list[Message]:
    items = parsed(field, value)
    if not isinstance(items, list | tuple) or not all(isinstance(each, Mapping) for each in items):
        raise BadConversation(
            f'"{field}" is {"null" if value is None else "no list of messages"}.\n'
            'Give it items such as {"role": "user", "content": "Hi"}.'
        )
    if not items:
        raise BadConversation(f'"{field}" has no message.\nMend it, or pass loader.on_error=skip.')
    return [_message(f'message {at + 1} of "{field}"', each) for at, each in enumerate(items)]


def messages_of(roles: Mapping[str, list[str]], sample: Mapping[str, Any]) -> list[Message]:
    """From a field or several for each role. Empty ones are left out."""
    messages = []
    for role, fields in roles.items():
        texts = [sample[field] for field in fields if sample[field] not in (None, "")]
        if not all(isinstance(text, str) for text in texts):
            raise BadConversation(
                f"{listed(fields)} should be text.\nMend it, or set source.types."
            )
        if texts:
            messages.append({"role": role, "content": "\n\n".join(texts)})
    return messages


def parsed(field: str, value: Any) -> Any:
    """Tables keep nested values as JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError as error:
        raise BadConversation(
            f'"{field}" is text, and no JSON: {error}.\nFor plain text use tokenize, or say who '
            "speaks with chat's option roles."
        ) from None


def _message(place: str, stored: Mapping[str, Any]) -> Message:
    # Parquet gives every message the keys of all, and templates ask whether a key is there.
    message = {key: value for key, value in stored.items() if value is not None}
    if "role" not in message and "from" in message:
        speaker = message.pop("from")
        message |= {"role": _SHAREGPT_ROLES.get(speaker, speaker), "content": message.get("value")}
    if not isinstance(message.get("role"), str):
        raise BadConversation(f'{place} has no "role", but {listed(stored)}.\nGive it one.')
    if message.get("content") is None and not message.get("tool_calls"):
        raise BadConversation(f'{place} has no "content".\nGive it one.')
    return message | {"content": message.get("content") or ""}
