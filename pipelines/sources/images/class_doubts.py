"""Notices labels that may be no classes, or not the classes that were meant."""

import re
import unicodedata
from statistics import median

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, counted, listed, quoted
from pipelines.sources.images.classes import Classes
from pipelines.sources.images.label_values import is_number
from pipelines.sources.images.labels import Labels
from pipelines.sources.images.options import LabelOptions

_QUANTITY = re.compile(r"(\b|_)(age|year|score|rating|count|price|weight|height|angle)s?(\b|_)")
_CAPTION = re.compile(r"(\b|_)(text|caption|prompt|description|sentence)s?(\b|_)")
_NO_VALUE = {"na", "n/a", "nan", "null", "?"}
_ENOUGH_TO_JUDGE = 8
_ENOUGH_TO_REFUSE = 50
_WORDS_OF_A_CAPTION = 4
_NEARLY_ALL = 0.9


def refuse_captions(labels: Labels, options: LabelOptions) -> None:
    if options.says_what_labels_are or options.separator == "" or labels.from_folders:
        return
    is_named_so = any(_CAPTION.search(name.lower()) for name in labels.columns)
    if (is_named_so or len(labels.texts) >= _ENOUGH_TO_REFUSE) and _are_captions(labels):
        raise ConfigError(
            f"{labels.place} holds captions, such as {quoted(labels.texts[0])}, and each would be "
            "a class of its own.\nSet source.label_type to text, or to class if that is meant."
        )


def _are_captions(labels: Labels) -> bool:
    distinct = set(labels.texts)
    is_shared = 2 * len(distinct & labels.elsewhere) > len(distinct)
    if len(distinct) < max(2, _NEARLY_ALL * len(labels.texts)) or is_shared:
        return False
    sample = labels.texts[:: len(labels.texts) // 1000 + 1]
    words = median(len(re.split(r"[\n|;,]", text)[0].split()) for text in sample)
    # Tags with spaces between them come from a small vocabulary, and some stand alone.
    are_tags = not distinct.isdisjoint(word for text in sample for word in text.split())
    return words >= _WORDS_OF_A_CAPTION and not are_tags


def tell_of_doubts(
    labels: Labels, classes: Classes, options: LabelOptions, context: Context
) -> None:
    if options.case is None and not options.classes:
        _tell_of_letter_case(classes.names, context)
    if not options.says_what_labels_are and (doubt := _why_no_classes(labels, classes)):
        context.doubt(doubt)


def _tell_of_letter_case(names: list[str], context: Context) -> None:
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(folded(name), name)) != name:
            context.doubt(
                f"{quoted(other)} and {quoted(name)} are two classes, though they differ only in "
                "letter case or in how a letter is stored.\nPass source.label_case=lower to make "
                "them one, or source.label_case=keep."
            )
            return


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text.lower())


def _why_no_classes(labels: Labels, classes: Classes) -> str | None:
    used, count, place = classes.used, len(labels.texts), labels.place
    if used and all(map(is_number, used)) and (reason := _why_quantities(labels, classes)):
        kind = "int" if all(float(name).is_integer() for name in used) else "float"
        return (
            f"The labels of {place} are numbers, and are read as classes{reason}.\nPass "
            f"source.label_type={kind} for the numbers themselves, or source.label_type=class."
        )
    # A split with one picture of each class is sound if other splits have those classes too.
    all_differ = len(used) >= _NEARLY_ALL * count and used.isdisjoint(labels.elsewhere)
    if (all_differ and count >= _ENOUGH_TO_JUDGE and not classes.multi_hot) or _are_captions(
        labels
    ):
        return (
            f"{place} gives {counted(count, 'image')} {len(used):,} different labels, each read "
            "as a class.\nSet source.label_type to text or int if they are no classes, else to "
            "class."
        )
    if gaps := sorted(name for name in used if name.lower() in _NO_VALUE):
        return (
            f"{quoted(gaps[0])} in {place} is a class like any other, though it may mean that "
            "there is no label.\nPass source.label_type=class if it is one."
        )
    return None


def _why_quantities(labels: Labels, classes: Classes) -> str | None:
    """The end of a sentence."""
    moved = [
        f"{name} becomes {number}"
        for number, name in enumerate(classes.names)
        if name in classes.used and float(name) != number
    ]
    if moved:
        return f": {listed(moved, 3)}"
    if any(_QUANTITY.search(name.lower()) for name in labels.columns):
        return f' though the column is called "{next(iter(labels.columns))}"'
    occurring = classes.used | labels.elsewhere
    if len(classes.names) > max(2 * len(occurring), 10):
        return f", of which there are {len(classes.names):,}, most without an image"
    return None
