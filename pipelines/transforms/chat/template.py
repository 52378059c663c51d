"""A tokenizer with its chat template, through transformers."""

import hashlib
import os
import re
import threading
from datetime import date
from functools import cached_property
from typing import Any

from pipelines.components.options import OptionError
from pipelines.core.errors import first_line
from pipelines.system.forking import in_forked_child
from pipelines.transforms.chat.messages import BadConversation, Message
from pipelines.transforms.tokenizers_library import leave_threads_to_the_loader

# Some templates print today's date, and a sample must be the same on any day.
_TODAY = date(2024, 7, 26)
_GENERATION_TAG = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")


class _Rendering:
    """In transformers 4, all threads share what tracks a template's generation tags."""

    lock = threading.Lock()

    @classmethod
    def renew(cls) -> None:
        cls.lock = threading.Lock()


in_forked_child(_Rendering.renew)


class ChatTemplate:
    def __init__(self, tokenizer: str, template: str | None, variables: dict[str, Any]) -> None:
        self._tokenizer = _loaded(tokenizer)
        if template is not None:
            self._tokenizer.chat_template = _template_text(template)
        if not self._tokenizer.chat_template:
            raise OptionError(
                f'tokenizer: "{tokenizer}" has no chat template.\nTake that of an instruction-'
                "tuned model, or give a Jinja file with the option template."
            )
        own = self._tokenizer.chat_template
        self._tokenizer.chat_template = (
            {name: _dated(text) for name, text in own.items()}
            if isinstance(own, dict)
            else _dated(own)
        )
        self._variables = variables
        added = self._tokenizer.added_tokens_decoder.values()
        self.special_tokens = [token.content for token in added if token.special]

    @cached_property
    def signature(self) -> str:
        own = self._tokenizer
        parts = own.backend_tokenizer.to_str(), own.chat_template, own.special_tokens_map
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    def marks_answers(self, tools: Any) -> bool:
        return bool(_GENERATION_TAG.search(self._tokenizer.get_chat_template(None, tools)))

    def shows_calls(self, tools: Any) -> bool:
        return "tool_calls" in self._tokenizer.get_chat_template(None, tools)

    def render(self, tools: Any, messages: list[Message], with_prompt: bool) -> str:
        return str(
            self._applied(messages, tools, tokenize=False, add_generation_prompt=with_prompt)
        )

    def encode_marked(self, tools: Any, messages: list[Message]) -> tuple[list[int], list[int]]:
        """The ids, and 1 for each that the template's tags hold."""
        encoded = self._applied(
            messages,
            tools,
            return_dict=True,
            return_assistant_tokens_mask=True,
            tokenizer_kwargs={"verbose": False},
        )
        return encoded["input_ids"], encoded["assistant_masks"]

    def encode(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The ids, and the characters of each."""
        encoding = self._tokenizer.backend_tokenizer.encode(text, add_special_tokens=False)
        return encoding.ids, encoding.offsets

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids))

    def _applied(self, messages: list[Message], tools: Any, **options: Any) -> Any:
        try:
            with _Rendering.lock:
                return self._tokenizer.apply_chat_template(
                    messages, tools=tools, **options, **self._variables
                )
        except Exception as error:  # a template is a program
            if type(error).__name__ == "TemplateSyntaxError":
                raise OptionError(f"template is no Jinja template: {error}\nMend it.") from None
            raise BadConversation(
                f"the chat template refuses it: {first_line(str(error))}\n"
                "Mend the conversation, or pass loader.on_error=skip."
            ) from error


def _loaded(name: str) -> Any:
    try:
        import transformers
    except ImportError:
        raise OptionError(
            f'tokenizer is "{name}", whose chat template needs the transformers library.\n'
            'pip install "batch-pipelines[chat]".'
        ) from None
    leave_threads_to_the_loader()
    try:
        path = os.path.expanduser(name)
        path = os.path.dirname(os.path.abspath(path)) if os.path.isfile(path) else path
        tokenizer = transformers.AutoTokenizer.from_pretrained(path, trust_remote_code=False)
        tokenizer.backend_tokenizer.no_truncation()
        tokenizer.backend_tokenizer.no_padding()
    except Exception as error:
        raise OptionError(
            f'tokenizer: "{name}" cannot be loaded: {first_line(str(error))}\n'
            "Give a Hugging Face name, or a folder that save_pretrained has written."
        ) from None
    return tokenizer


def _dated(template: str) -> str:
    """With a macro in place of the function, since transformers hands a template only data."""
    if "strftime_now" not in template:
        return template
    filled = "".join(f"|replace('%{code}', '{_TODAY:%{code}}')" for code in "aAbBdHmMSyY")
    return "{% macro strftime_now(form) %}{{ form" + filled + " }}{% endmacro %}{{ '' }}" + template


def _template_text(template: str) -> str:
    if "{{" in template or "{%" in template:
        return template
    try:
        with open(os.path.expanduser(template), encoding="utf-8-sig") as file:
            return file.read()
    except (OSError, ValueError) as error:
        raise OptionError(
            f"template: {template} cannot be read: {getattr(error, 'strerror', error)}.\n"
            "Give a Jinja file in UTF-8, or the template's text."
        ) from None
