"""The `chat` transform."""

from functools import partial
from typing import Any, Literal

import numpy as np

from pipelines.components.options import OptionError, Positive
from pipelines.components.registry import register
from pipelines.core.columns import to_samples
from pipelines.core.declared import NO_LOSS, TokenLabels
from pipelines.core.errors import SampleError, listed, suggest
from pipelines.core.protocols import Array, BuiltIn, Columns, Sample
from pipelines.core.work import Work
from pipelines.transforms.chat.answers import AnswerFinder
from pipelines.transforms.chat.messages import (
    ASSISTANT,
    ROLES_OF_COLUMNS,
    BadConversation,
    Message,
    is_learnt,
    messages_in,
    messages_of,
    parsed,
)
from pipelines.transforms.chat.template import ChatTemplate
from pipelines.transforms.draws import Draws
from pipelines.transforms.encoders import half_a_character
from pipelines.transforms.field_choice import as_names

_MESSAGES, _SYSTEM, _TOOLS = "messages", "system", "tools"


@register.transform("chat")
class Chat(BuiltIn):
    """Replaces a conversation with `input_ids` and `labels`. Needs the extra `chat`.

    ```yaml
    source: {type: jsonl, path: chats.jsonl}   # {"messages": [{"role": ..., "content": ...}]}
    transforms:
      chat: {tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct, max_length: 2048}
    ```

    The ids are those of `apply_chat_template`. Labels are -100 where there is no loss, and `pad`
    and packing fill them with -100 too.

    An answer's loss starts after the template's generation prompt, and ends with the token that
    closes its turn. It includes reasoning and tool calls, but not the tools' results. Templates
    need no `{% generation %}` tags: the tests use those of Llama 3, Qwen, Gemma, Mistral, Phi-3,
    DeepSeek, gpt-oss and SmolLM2. A template that has the tags decides for itself.

    - A field `tools` goes to the template. An answer with `"weight": 0` gets no loss.
    - A conversation with nothing to learn is a bad sample: it has no answer, or its first answer
      lies beyond `max_length`. So is one with an unknown role, or with a role or tool calls that
      the template leaves out.
    - A template that prints today's date gets 26 July 2024, so that a sample is the same on any
      day.

    Args:
        tokenizer: A Hugging Face name, or a folder that `save_pretrained` wrote.
        field: Holds a list of `role` and `content`, or of ShareGPT's `from` and `value`. It may be
            JSON text. A field `system` beside it becomes the first message.
        loss: Which tokens have labels.
        max_length: Cuts to this many tokens. With packing, keep it at most `loader.pack`.
        roles: In place of `field`, for columns: `{user: [instruction, input], assistant: output}`.
            A blank line joins several. The order is `system`, `user`, `assistant`.
        rename: Other names of roles, such as `{bot: assistant}`. `human`, `gpt` and `model` are
            known.
        template: A Jinja file or its text, in place of the tokenizer's.
        variables: For the template, such as `{enable_thinking: false}`.
    """

    work = Work.UNKNOWN  # Jinja holds the GIL
    takes_deferred = True

    def __init__(
        self,
        tokenizer: str,
        field: str = _MESSAGES,
        loss: Literal["assistant", "all"] = "assistant",
        max_length: Positive | None = None,
        roles: dict[str, str | list[str]] | None = None,
        rename: dict[str, str] | None = None,
        template: str | None = None,
        variables: dict[str, Any] | None = None,
    ) -> None:
        if roles and field != _MESSAGES:
            raise OptionError("roles and field each say where the messages are.\nKeep one of them.")
        if odd := [role for role in roles or () if role not in ROLES_OF_COLUMNS]:
            raise OptionError(f'roles has "{odd[0]}". {suggest(odd[0], ROLES_OF_COLUMNS)}')
        self._renamed = rename or {}
        self._field, self._loss, self._max_length = field, loss, max_length
        self._roles = {role: as_names(fields) for role, fields in (roles or {}).items()}
        self._template = ChatTemplate(tokenizer, template, variables or {})
        render = partial(self._template.render, None)
        self._finder = AnswerFinder(render, self._template.special_tokens)

    def signature(self) -> str:
        return self._template.signature

    def decoded(self, field: str, ids: Array) -> str | None:
        """The text of a field's ids, if this transform made that field."""
        is_own = field in ("input_ids", "labels")
        return self._template.decode(ids[ids >= 0].tolist()) if is_own else None

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        read = [name for names in self._roles.values() for name in names] or [self._field]
        if missing := [name for name in read if name not in columns]:
            raise OptionError(
                f'{"roles" if self._roles else "field"}: there is no field "{missing[0]}". '
                + suggest(missing[0], columns)
            )
        ids, labels = [], []
        for position, sample in enumerate(to_samples(columns, len(draws.indices))):
            try:
                own_ids, has_loss = self._encoded(sample)
            except BadConversation as error:
                raise SampleError(position, str(error)) from error.__cause__
            ids.append(own_ids)
            labels.append(np.where(has_loss, own_ids, NO_LOSS).view(TokenLabels))
        kept = {
            name: each for name, each in columns.items() if name not in (*read, _SYSTEM, _TOOLS)
        }
        return kept | {"input_ids": ids, "labels": labels}

    def _encoded(self, sample: Sample) -> tuple[Array, Array]:
        if self._roles:
            messages = messages_of(self._roles, sample)
        else:
            messages = messages_in(self._field, sample[self._field], self._renamed)
            if messages[0]["role"] != _SYSTEM and _SYSTEM in sample:
                messages = messages_of({_SYSTEM: [_SYSTEM]}, sample) + messages
        tools = parsed(_TOOLS, sample.get(_TOOLS) or None) or None
        ids, has_loss = self._with_loss(messages, tools)
        if has_loss[1 : self._max_length].any():  # nothing predicts the first
            return ids[: self._max_length], has_loss[: self._max_length]
        cause, fix = "the template leaves no token to learn from", "Mend it"
        if has_loss[1:].any():
            cause = f"its first answer starts after max_length={self._max_length} tokens"
            fix = "Raise that"
        elif all(each["role"] != ASSISTANT for each in messages):
            roles = listed(dict.fromkeys(each["role"] for each in messages))
            cause = f'it has no message of the "{ASSISTANT}" to learn from, only of: {roles}'
        raise BadConversation(f"{cause}.\n{fix}, or pass loader.on_error=skip.")

    def _with_loss(self, messages: list[Message], tools: Any) -> tuple[Array, Array]:
        template = self._template
        render = partial(template.render, tools)
        text = render(messages, False)
        if broken := half_a_character([[text]]):
            raise BadConversation(broken.message)
        if any(each.get("tool_calls") for each in messages) and not template.shows_calls(tools):
            raise BadConversation(
                "it has tool_calls, which the chat template leaves out.\nGive chat another "
                "template, or pass loader.on_error=skip."
            )
        are_all_learnt = all(is_learnt(each) for each in messages if each["role"] == ASSISTANT)
        if self._loss == ASSISTANT and are_all_learnt and template.marks_answers(tools):
            ids, marks = template.encode_marked(tools, messages)
            return np.array(ids, np.int64), np.array(marks, bool)
        ids, offsets = template.encode(text)
        has_loss = np.full(len(ids), self._loss == "all")
        if self._loss == ASSISTANT:
            starts, stops = np.array(offsets, np.int64).reshape(-1, 2).T
            for span in self._finder.spans(messages, text, render):
                has_loss |= (stops > span.start) & (starts < span.stop)
        return np.array(ids, np.int64), has_loss
