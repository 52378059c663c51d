"""Works out what separates the classes within one label."""

import re
from collections import Counter

from pipelines.core.context import Context
from pipelines.core.errors import quoted

_ALWAYS_SEPARATE = "\n|;"


def split_label(text: str, marks: str, whole: set[str]) -> list[str]:
    """The texts in `whole` are known to be one class each."""
    if text in whole:
        return [text]
    parts = re.split(f"[{re.escape(marks)}]", text)
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))


def guess_marks(texts: set[str], whole: set[str], given: list[str] | None, context: Context) -> str:
    """The characters that separate classes. "cat-dog" is two, but "t-shirt" is one."""
    marks = _ALWAYS_SEPARATE
    labels = {part for text in texts for part in split_label(text, marks, whole)}
    alone = set(given or labels)
    if not given:
        labels -= whole
    for mark in ",- ":
        pieces = [[piece.strip() for piece in label.split(mark)] for label in labels]
        compounds = [each for each in pieces if len(each) > 1 and all(each)]
        if of_classes := [each for each in compounds if set(each) <= alone]:
            if not given:
                _tell_of_several(of_classes, mark, context)
            return marks + mark
        if not compounds or mark == " " or given:
            continue
        uses = Counter(piece for each in pieces for piece in set(each))
        shared = [uses[piece] > 1 for piece in {piece for each in compounds for piece in each}]
        # A piece such as the t of t-shirt appears nowhere else and is no class.
        lone_letter = any(len(piece) == 1 and uses[piece] == 1 for piece in uses.keys() - alone)
        if 2 * sum(shared) >= len(shared) and not lone_letter:
            _tell_of_several(compounds, mark, context)
            return marks + mark
        context.doubt(
            f"Labels such as {_example(compounds, mark)} are read as one class. Pass "
            f"source.label_separator=\"'{mark}'\" if they are several, or "
            'source.label_separator="" if not.'
        )
    return marks


def _tell_of_several(compounds: list[list[str]], mark: str, context: Context) -> None:
    context.doubt(
        f"Labels such as {_example(compounds, mark)} are read as several classes. Pass "
        f'source.label_separator="" if each is one, or source.label_separator="\'{mark}\'" if not.'
    )


def _example(compounds: list[list[str]], mark: str) -> str:
    return quoted(min(mark.join(each) for each in compounds))
