"""Plain text: lines, documents, parallel files, and tables that are not called so."""

import re
from collections import defaultdict

from pipelines.core.errors import DataError
from pipelines.drafting.draft import Draft, new_draft
from pipelines.drafting.file_choice import choose_files
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.heads import TextHead, doubt_encoding, text_head_of
from pipelines.drafting.kinds import without_compression
from pipelines.drafting.names import for_any_split, in_order, split_of, split_word, splits_among
from pipelines.drafting.recognisers.json_records import draft_json, has_json_lines
from pipelines.drafting.recognisers.partners import class_folders_of, write_partners
from pipelines.drafting.recognisers.tables import draft_tables
from pipelines.drafting.recognisers.values import offer_tokenizer
from pipelines.sources.tables.dialect import split_row

_FEWEST_DOCUMENTS = 10
_LANGUAGES = (
    "ar|bg|bn|cs|da|de|el|en|es|et|eu|fa|fi|fr|gu|he|hi|hr|hu|id|is|it|ja|kk|kn|ko|lt|lv|ml|mr|ne"
    "|nl|no|pa|pl|pt|ro|ru|si|sk|sl|sv|sw|ta|te|th|tr|uk|ur|vi|zh|src|tgt|trg|source|target"
)
_SIDE = re.compile(rf"(.*[._/]|)({_LANGUAGES})(\.txt)?", re.DOTALL)
_TEXT_SUFFIXES = (".md", ".raw", ".tokens")


def draft_text(tree: FileTree, names: list[str]) -> Draft:
    if draft := _draft_parallel(tree, names):
        return draft
    first = min(names, key=lambda name: split_of(name) != "train")
    head = text_head_of(tree, first)
    if not head.text.strip() and len(names) == 1:
        raise DataError(f"{tree.path(first)} is empty.\nGive a file that has text.")
    if has_json_lines(head):
        return draft_json(tree, names)
    if _has_columns(head):
        draft = draft_tables(tree, names)
        draft.doubt(
            "source.type",
            "The lines are split into columns. To keep them whole, write type: text, and keep "
            "only path.",
        )
        return draft
    if len(names) >= _FEWEST_DOCUMENTS and len(class_folders_of(names)) > 1:
        draft = new_draft("A text file for each sample, in class folders", "files")
        write_partners(draft, tree, {"text": names})
        draft.config["decode"] = {"text": {}}
        return draft
    return _draft_lines(tree, names)


def draft_unknown_text(tree: FileTree, names: list[str]) -> Draft | None:
    """Files whose suffixes no source takes unasked, such as train.en or wiki.train.raw."""
    if draft := _draft_parallel(tree, names):
        return draft
    texts = [name for name in names if without_compression(name).endswith(_TEXT_SUFFIXES)]
    if tree.only_file:
        head = text_head_of(tree, names[0])
        texts = names if head.is_readable and len(head.lines) > 1 else []
    if not texts:
        return None
    draft = draft_text(tree, texts)
    draft.doubt("source.type", "The suffix does not tell the format, and the start reads as text.")
    return draft


def _has_columns(head: TextHead) -> bool:
    """Tabs are hardly there by chance. Commas must give every line the same number of cells."""
    lines = [line.strip() for line in head.lines[:50] if line.strip()]
    if lines and sum("\t" in line for line in lines) >= 0.9 * len(lines):
        return True
    widths = {len(split_row(line, ",", True, None)) for line in lines}
    is_prose = all(", " in line for line in lines)
    return len(lines) > 2 and len(widths) == 1 and widths != {1} and not is_prose


def _draft_lines(tree: FileTree, names: list[str]) -> Draft:
    choice = choose_files(tree, names, lambda name: ["text"])
    head = text_head_of(tree, choice.first)
    draft = new_draft("Plain text", "text")
    choice.write_into(draft, has_by_split=False)
    doubt_encoding(draft, choice.first, head)
    offer_tokenizer(draft, "text")
    if len(choice.files) >= _FEWEST_DOCUMENTS and head.is_whole:
        draft.source["unit"] = "file"
        draft.doubt("source.unit", "Each file is one sample. For each line, write unit: line.")
        return draft
    draft.source["unit"] = "line"
    draft.doubt(
        "source.unit",
        "Each line is one sample. For each file, write unit: file. For columns, write type: tsv "
        "with a delimiter in place of unit.",
    )
    if not all(line.strip() for line in head.lines):
        draft.source["skip_blank"] = True
        draft.doubt("source.skip_blank", "Blank lines are left out. Write false to keep them.")
    return draft


def _draft_parallel(tree: FileTree, names: list[str]) -> Draft | None:
    sets = defaultdict[str, dict[str, str]](dict)
    for name in names:
        if found := _SIDE.fullmatch(without_compression(name)):
            sets[found[1]][found[2]] = name
    pairs = [sides for sides in sets.values() if len(sides) > 1]
    if not pairs:
        return None
    leads = [next(iter(sides.values())) for sides in pairs]
    first = min(pairs, key=lambda sides: split_of(next(iter(sides.values()))) != "train")
    spell = for_any_split if splits_among(leads) else str
    fields = {side: spell(name) for side, name in first.items()}
    own = [sides for sides in pairs if {s: spell(n) for s, n in sides.items()} == fields]

    draft = new_draft("Parallel text, paired line by line", "text")
    draft.source.update(root=tree.root, fields=fields)
    draft.reads(name for sides in own for name in sides.values())
    if splits_among(leads):
        draft.splits = in_order(split_word(name) for sides in own for name in sides.values())
    draft.doubt(
        "source.fields",
        "These are taken as translations of each other. If they are not, give one of them as "
        "path in place of fields. dataset=translation shows how to tokenize such pairs.",
    )
    for name in first.values():
        doubt_encoding(draft, name, text_head_of(tree, name))
    return draft
