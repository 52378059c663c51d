"""Rewrites what people type into overrides that Hydra reads as they were meant."""

import os
import re
from itertools import accumulate, groupby, pairwise

from pipelines.config.limits import DEEPEST, too_deep
from pipelines.config.yaml_text import SCALARS
from pipelines.core.errors import ConfigError, quoted
from pipelines.core.progress import notice
from pipelines.core.urls import is_url

_PLAIN = re.compile("|".join(SCALARS[tag] for tag in ("bool", "int", "float")) + "|null")
_QUOTED = r"'(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\""
_SWEEP = re.compile(r"(?:range|choice|glob|interval|sort|shuffle|tag|int|float)\(.*\)")
_NUMBER = r"\s*(?:\w+\s*=\s*)?(-?\d+\.?\d*(?:[eE][-+]?\d+)?)\s*"
_RANGE = re.compile(rf"\brange\({_NUMBER}(?:,{_NUMBER})?(?:,{_NUMBER})?\)")
_MOST_JOBS = 100_000
# Under these keys, 1.10 and true are names.
_TEXT_KEY = re.compile(
    r"(?:eval\.)?(?:split|cache_dir|action\.out|subset\.(?:group|stratify|key)|decode\..*\.(?:root|suffix|from)"
    r"|(?:decode\..*\.)?source\.(?:path|root|labels|masks|ids|annotations|fields\..*))"
)


def refuse_excess(overrides: list[str], sweeping: bool) -> None:
    """Before Hydra's parser goes down into them, or lists every job."""
    _tell_of_expanded_braces(overrides)
    jobs = 1.0
    for override in overrides:
        key, _, value = override.partition("=")
        calls = value.replace("(", "[").replace(")", "]")
        if key.count(".") + max(_depths(calls), default=0) > DEEPEST:
            raise too_deep(f"The override {quoted(override)}")
        if sweeping:
            jobs *= _choices_in(value)
    if jobs > _MOST_JOBS:
        raise ConfigError(
            f"The multirun has {jobs:,.0f} jobs, and at most {_MOST_JOBS:,} can be planned.\n"
            "Sweep over fewer values."
        )


def _tell_of_expanded_braces(overrides: list[str]) -> None:
    """A shell makes two overrides of an unquoted source.path={a,b}."""
    for key, run in groupby(overrides, lambda override: override.partition("=")[0]):
        is_path = "source." in key and _TEXT_KEY.fullmatch(key)
        if is_path and (count := len(set(run))) > 1:
            notice(
                f"{key} is given {count:,} times in a row, and only the last counts. If the shell "
                f"has expanded braces, put them in quotes: '{key}=shard-{{00..99}}.tar'."
            )


def _choices_in(value: str) -> float:
    if not (numbers := _RANGE.search(value)):
        return len(_split(value, ","))
    start, stop, step = float(numbers[1]), numbers[2], float(numbers[3] or 1)
    return abs((start if stop is None else float(stop) - start) / (step or 1))


def spell_value(key: str, text: str, sweeping: bool) -> str:
    """`text` in Hydra's grammar. In a multirun its commas separate choices, unless it is a file."""
    as_text = bool(_TEXT_KEY.fullmatch(key))
    if as_text and text != "null" and os.path.exists(os.path.expanduser(text)):
        return _quote(text)
    if key.removeprefix("eval.") == "subset.where" and text[:1] != "{":
        # Within an expression's parentheses, commas separate no choices.
        marked = _split(text.replace("(", "[").replace(")", "]"), ",") if sweeping else [text]
        ends = list(accumulate(len(each) + 1 for each in marked))
        choices = [text[a : b - 1] for a, b in pairwise([0, *ends])]
        return ",".join(_spell_expression(each) for each in choices)
    if sweeping and _SWEEP.fullmatch(text):
        return text
    choices = _split(text, ",") if sweeping and text.strip(",") else [text]
    return ",".join(_spell(choice, as_text) for choice in choices)


def _spell_expression(text: str) -> str:
    return text if text == "null" or re.fullmatch(_QUOTED, text) else _quote(text)


def _spell(text: str, as_text: bool) -> str:
    if text in (".nan", ".inf", "-.inf") and not as_text:  # Hydra spells them without the dot
        return text.replace(".", "")
    if re.fullmatch(_QUOTED, text) or text == "null" or (_PLAIN.fullmatch(text) and not as_text):
        return text
    if text[:1] + text[-1:] not in ("[]", "{}") or _depths(text)[:-1].count(0):
        return _quote(text)
    items = [item.strip() for item in _split(text[1:-1], ",") if item.strip()]
    if text[0] == "[":
        return f"[{','.join(_spell(item, as_text) for item in items)}]"
    pairs = [_key_and_value(item) for item in items]
    if not all(colon for _, colon, _ in pairs):
        return _quote(text)
    spelled = (f"{key.strip()}:{_spell(value.strip(), as_text)}" for key, _, value in pairs)
    return f"{{{','.join(spelled)}}}"


def _key_and_value(item: str) -> tuple[str, str, str]:
    """As `partition`. Hydra takes no quotes around a key that is a URL, but it takes escapes."""
    pair = re.fullmatch(rf"({_QUOTED})\s*:(.*)", item, re.DOTALL)
    if pair and is_url(pair[1][1:-1]):  # without its quotes, "1" would become a number
        return re.sub(r"[\\()\[\]{}:=, ]", r"\\\g<0>", pair[1][1:-1]), ":", pair[2]
    return item.partition(":")


def _depths(text: str) -> list[int]:
    """How deep in brackets or quotes the text is after each character."""
    depths: list[int] = []
    depth = 0
    for token in re.findall(rf"(?<![^\[{{,:\s])(?:{_QUOTED})|.", text, re.DOTALL):
        if token in ("[", "{"):
            depth += 1
        elif token in ("]", "}"):
            depth -= 1
        depths += [depth + 1] * (len(token) - 1) + [depth]
    return depths


def _split(text: str, mark: str) -> list[str]:
    cuts = [at for at, depth in enumerate(_depths(text)) if text[at] == mark and depth == 0]
    return [text[a + 1 : b] for a, b in zip([-1, *cuts], [*cuts, len(text)], strict=True)]


def _quote(text: str) -> str:
    # Hydra halves only those backslashes that stand before a quote or at the end.
    escaped = re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), text)
    return f"'{escaped}'"
