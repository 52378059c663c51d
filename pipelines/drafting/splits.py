"""What a draft says of its splits."""

import os
from typing import Any

from pipelines.core.errors import listed
from pipelines.drafting.draft import SPLIT, Draft, with_each_text
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.names import split_word
from pipelines.sources.split_names import usual_spelling


def tell_of_splits(draft: Draft, tree: FileTree) -> None:
    if draft.splits:
        _name_splits(draft)
    elif "subset" in draft.config:
        draft.doubt(
            "subset.splits",
            "The data has no splits of its own, so these shares are a guess. Remove subset to "
            "train on all of it.",
        )
    else:
        word = split_word(tree.files[0] if tree.only_file else os.path.basename(tree.root))
        above = f' This is named "{word}": for all splits, run pipelines init on the folder above.'
        draft.doubt(
            "source",
            "No splits were found, so split=val reads the same samples as split=train. To hold "
            "some out, add subset: {splits: {train: 0.9, val: 0.1}}." + (above if word else ""),
        )


def _name_splits(draft: Draft) -> None:
    if usual_spelling(draft.splits[0]) != "train":
        draft.doubt("split", "No file is named for training, so split=train finds nothing.")
    elif draft.splits[0] != "train":
        _spell_out_training(draft)
    draft.config["split"] = draft.splits[0]
    draft.explain("split", f"The data has: {listed(draft.splits)}")


def _spell_out_training(draft: Draft) -> None:
    """Only split=train shuffles and augments, so it must find Train/ and training/ too."""
    word = draft.splits[0]
    arrays = draft.source.get("members") or draft.source.get("columns") or ()
    if any(SPLIT in name for name in arrays):  # eval would add to these keys, not replace them
        draft.doubt(
            "split",
            f"The arrays are named {word}, and only split=train shuffles unasked. For training, "
            "pass loader.shuffle=true.",
        )
        return
    for name in ("source", "decode", "subset"):
        general = {k: v for k, v in draft.config.get(name, {}).items() if _with(v, word) != v}
        if general:
            draft.section("eval")[name] = general
            draft.config[name] = _with(draft.config[name], word)
            draft.explain("eval", "For the other splits, which are passed as the data spells them")
    draft.splits = ["train", *draft.splits[1:]]


def _with(value: Any, split: str) -> Any:
    return with_each_text(value, lambda text: text.replace(SPLIT, split))
