"""The ways in which data sets store a conversation, as the messages that templates take."""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias

from pipelines.core.errors import listed, quoted

Message: TypeAlias = dict[str, Any]

ASSISTANT = "assistant"
ROLES_OF_COLUMNS = ("system", "user", ASSISTANT)
_ROLES = {role: role for role in (*ROLES_OF_COLUMNS, "developer", "tool", "ipython")}
_ROLES |= {"human": "user", "gpt": ASSISTANT, "model": ASSISTANT}


class BadConversation(Exception):
    """The text names the cause and the fix."""


def messages_in(field: str, value: Any, renamed: Mapping[str, str]) -> list[Message]:
    items = parsed(field, value)
    if not isinstance(items, list | tuple) or not all(isinstance(each, Mapping) for each in items):
        raise BadConversation(
            f'"{field}" is {"null" if value is None else "no list of messages"}.\n'
            'Give it items such as {"role": "user", "content": "Hi"}.'
        )
    if not items:
        raise BadConversation(f'"{field}" has no message.\nMend it, or pass loader.on_error=skip.')
    places = (f'message {at + 1} of "{field}"' for at in range(len(items)))
    return [_message(*each, renamed) for each in zip(places, items, strict=True)]


def messages_of(roles: Mapping[str, list[str]], sample: Mapping[str, Any]) -> list[Message]:
    """From a field or several for each role. Empty ones are left out."""
    messages = []
    for role in ROLES_OF_COLUMNS:
        fields = roles.get(role, [])
        texts = [sample[field] for field in fields if sample[field] not in (None, "")]
        if not all(isinstance(text, str) for text in texts):
            raise BadConversation(
                f"{listed(fields)} should be text.\nMend it, or set source.types."
            )
        if texts:
            messages.append({"role": role, "content": "\n\n".join(texts)})
    return messages


def is_learnt(message: Message) -> bool:
    """OpenAI's files mark a bad answer with a weight of 0."""
    return bool(message["role"] == ASSISTANT and message.get("weight") != 0)


def parsed(field: str, value: Any) -> Any:
    """Tables keep nested values as JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError as error:
        raise BadConversation(
            f'"{field}" is text, and no JSON: {error}.\nFor plain text use tokenize, or say who '
            "speaks with chat's option roles."
        ) from None


def _message(place: str, stored: Mapping[str, Any], renamed: Mapping[str, str]) -> Message:
    # Parquet gives every message the keys of all, and templates ask whether a key is there.
    message = {key: value for key, value in stored.items() if value is not None}
    if "role" not in message and "from" in message:
        message |= {"role": message.pop("from"), "content": message.pop("value", None)}
    if not isinstance(speaker := message.get("role"), str):
        raise BadConversation(f'{place} has no "role", but {listed(stored)}.\nGive it one.')
    # Most templates print any role, and an answer under a misspelt one would get no loss.
    if not (role := renamed.get(speaker) or _ROLES.get(speaker.lower())):
        raise BadConversation(
            f"{place} has the unknown role {quoted(speaker)}.\nSay what it stands for with "
            "chat's option rename, as in {bot: assistant}, or pass loader.on_error=skip."
        )
    content = message.get("content")
    if content is None and not message.get("tool_calls"):
        raise BadConversation(f'{place} has no "content".\nGive it one.')
    return message | {"role": role, "content": _text_of(place, role, content)}


def _text_of(place: str, role: str, content: Any) -> Any:
    """Some templates would print a list of parts as Python does. A tool may give any value."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(map(_is_text_part, content)):
        return "".join(part["text"] for part in content)
    if role in ROLES_OF_COLUMNS:
        raise BadConversation(
            f"the content of {place} is not text.\nMend it, or pass loader.on_error=skip."
        )
    return content


def _is_text_part(part: Any) -> bool:
    return isinstance(part, Mapping) and isinstance(part.get("text"), str)
