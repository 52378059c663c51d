"""Finds what the assistant says in a rendered conversation, with no help from the template.

The other messages get markers around their text, so each answer lies between two markers, with
only the template's own text beside it. The generation prompt tells where the answer starts, and
the conversation cut off after it tells where it ends. No text of the data is ever searched for.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import TypeAlias

from pipelines.core.progress import notice
from pipelines.transforms.chat.messages import ASSISTANT, BadConversation, Message, is_learnt

Render: TypeAlias = Callable[[list[Message], bool], str]
"""The second argument asks for the generation prompt."""

# Letters and digits only, which no template escapes or trims.
_MARK = "Zq7xKv{}J"
_MARKS = re.compile(_MARK.format(r"\d+"))
_UNCLEAR = (
    "the template does not show where an answer is.\nGive chat a template with "
    "{% generation %} tags, or pass loader.on_error=skip."
)


class AnswerFinder:
    def __init__(self, render: Render, special_tokens: Iterable[str]) -> None:
        self._special = tuple(sorted(special_tokens, key=len, reverse=True))
        self._stop = ""
        """What ends an answer that another message follows."""
        self._always_prompts = False
        roles = ("user", ASSISTANT, "user")
        probe = [{"role": role, "content": _MARK.format(n)} for n, role in enumerate(roles)]
        with suppress(BadConversation, IndexError):
            between = _MARKS.split(render(probe, False))[-2]
            last = _MARKS.split(render(probe[:2], False))[-1]
            found = sorted((token for token in self._special if token in between), key=between.find)
            self._stop = found[0] if found else _shared_start(between, last).strip()
            self._always_prompts = render(probe[:2], False) == render(probe[:2], True)

    def spans(self, messages: list[Message], text: str, render: Render) -> list[range]:
        """The characters of each answer in `text`, with the token that ends it."""
        marked = [_marked(number, each) for number, each in enumerate(messages)]
        whole = render(marked, False)
        if _MARKS.sub("", whole) != text:
            raise BadConversation(_UNCLEAR)
        _require_all_shown(marked, messages, whole)
        spans = []
        for number in (at for at, each in enumerate(messages) if is_learnt(each)):
            start, stop = self._span(marked, number, whole, render)
            shift = sum(map(len, _MARKS.findall(whole, 0, start)))
            spans.append(range(start - shift, stop - shift))
        return spans

    def _span(
        self, marked: list[Message], number: int, whole: str, render: Render
    ) -> tuple[int, int]:
        through = render(marked[: number + 1], False)
        anchor = ["", *_MARKS.findall(through)][-1]
        if anchor not in whole:
            raise BadConversation(_UNCLEAR)
        first = whole.index(anchor) + len(anchor)
        gap = _MARKS.split(whole[first:], 1)[0]
        own = through[through.index(anchor) + len(anchor) :].rstrip()
        if number:
            prompt = render(marked[:number], True)
            prompt = prompt[prompt.find(anchor) + len(anchor) :]
            start = len(_shared_start(prompt, gap))
            if start < len(prompt) and anchor != _MARK.format(2 * number - 1):
                raise BadConversation(_UNCLEAR)
        elif (start := gap.rfind(str(marked[0]["content"]).strip())) < 0:
            raise BadConversation(_UNCLEAR)
        is_alone = number + 1 == len(marked) or _MARK.format(2 * number + 2) in whole
        return first + start, first + self._end(gap, own, start, is_alone)

    def _end(self, gap: str, own: str, start: int, is_alone: bool) -> int:
        """`own` is the gap as it would be if the answer were the last.

        It is not alone there before a message that has no markers, such as a tool's numbers.
        """
        if self._always_prompts and self._stop in own[start:]:
            own = own[: own.rindex(self._stop) + len(self._stop)]
        if gap.startswith(own):
            # Where no token closes a turn, the model ends it with the one that opens the next.
            following = () if own.endswith(self._special) else self._special
            return len(own + next((t for t in following if gap.startswith(t, len(own))), ""))
        # Templates drop the reasoning of earlier answers, or close the last in another way.
        find = gap.rfind if is_alone else gap.find
        if not self._stop or (at := find(self._stop, start)) < 0:
            raise BadConversation(_UNCLEAR)
        return at + len(self._stop)


def _require_all_shown(marked: list[Message], messages: list[Message], whole: str) -> None:
    """Templates pass over roles that they do not know."""
    for number, message in enumerate(messages):
        if marked[number] == message or _MARK.format(2 * number) in whole:
            continue
        if message["role"] != "system":
            raise BadConversation(
                f'the template leaves out message {number + 1}, of the role "{message["role"]}".\n'
                "Give it a role that the template knows, or pass loader.on_error=skip."
            )
        _tell_of_system_messages()


@cache
def _tell_of_system_messages() -> None:
    notice("The chat template leaves out system messages.\nGive chat another template.")


def _shared_start(one: str, other: str) -> str:
    pairs = enumerate(zip(one, other, strict=False))
    return one[: next((at for at, (a, b) in pairs if a != b), len(other))]


def _marked(number: int, message: Message) -> Message:
    """Within the text's outer blanks, which the template may trim."""
    text = message["content"]
    if message["role"] == ASSISTANT or not isinstance(text, str) or not (inner := text.strip()):
        return message
    wrapped = _MARK.format(2 * number) + inner + _MARK.format(2 * number + 1)
    return message | {"content": text.replace(inner, wrapped, 1)}
