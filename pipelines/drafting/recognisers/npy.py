"""npy files: which are more rows of one field, and which are other fields."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache, partial

from pipelines.core.errors import listed
from pipelines.drafting.draft import SPLIT, Draft, new_draft
from pipelines.drafting.file_choice import choose_files
from pipelines.drafting.file_tree import FileTree, spread
from pipelines.drafting.names import (
    family_of,
    for_any_split,
    in_order,
    split_of,
    split_word,
    splits_among,
    words_of,
)
from pipelines.drafting.presets import from_preset
from pipelines.drafting.recognisers.array_headers import ArrayFacts, npy_facts
from pipelines.drafting.recognisers.partners import class_folders_of, find_partners, write_partners
from pipelines.drafting.recognisers.tokens import draft_tokens, holds_tokens
from pipelines.drafting.yaml_writing import inline
from pipelines.sources.npy.doubts import LABEL_WORDS

_MOST_FIELDS = 12
_FILES_COMPARED = 6
_SMALLEST_IMAGE = 16


def draft_npy(tree: FileTree, names: list[str]) -> Draft | None:
    if holds_tokens(tree, names[0]) and holds_tokens(tree, names[-1]):
        return draft_tokens(tree, names)
    draft = new_draft("NumPy arrays", "npy")
    fields = _partners_in_folders(draft, tree, names) or _partners_by_name(draft, tree, names)
    if fields:
        draft.doubt(
            "source.fields",
            "These are taken as the parts of each sample, and paired row by row. If they are "
            "more rows of one field, list them in path in place of fields.",
        )
    else:
        fields = {"data": _one_field(draft, tree, names)}
    samples = {
        field: [npy_facts(tree, name) for name in spread(own, _FILES_COMPARED)]
        for field, own in fields.items()
    }
    firsts = {field: facts[0] for field, facts in samples.items()}
    shapes = (f"{inline(fields[field][0])} is {facts}" for field, facts in firsts.items())
    draft.explain("source", listed(shapes, _MOST_FIELDS))
    doubt_pickles(draft, firsts)
    _choose_unit(draft, fields, samples)
    return draft


def doubt_pickles(draft: Draft, arrays: Mapping[str, ArrayFacts]) -> None:
    if any(facts.dtype.hasobject for facts in arrays.values()):
        draft.source["allow_pickle"] = False
        draft.doubt(
            "source.allow_pickle",
            "This holds Python objects, and unpickling them can run any code. It cannot be read "
            "until you write true here, which is only for files that you trust.",
        )


def _partners_in_folders(draft: Draft, tree: FileTree, names: list[str]) -> dict[str, list[str]]:
    """Such as source/7.npy and target/7.npy."""
    roles = find_partners(names, "npy")
    fields = {role.word or "data": own for role, own in roles.items()}
    if not 1 < len(roles) == len(fields) == len({role.folder for role in roles}):
        return {}
    write_partners(draft, tree, fields)
    return fields


def _partners_by_name(draft: Draft, tree: FileTree, names: list[str]) -> dict[str, list[str]]:
    """Such as x_train.npy and y_train.npy, which have the same number of rows."""
    splits = splits_among(names)
    families = defaultdict(list)
    for name in sorted(names, key=lambda name: split_of(name) != "train"):
        if not splits or split_of(name):
            families[family_of(name)].append(name)
    if not 1 < len(families) <= _MOST_FIELDS:
        return {}
    facts = {family: npy_facts(tree, own[0]) for family, own in families.items()}
    lead = max(families, key=lambda family: tree.size(families[family][0]))
    partners = [family for family in families if facts[family].shape[:1] == facts[lead].shape[:1]]
    partners = [each for each in partners if ("*" in each) == ("*" in lead)]
    named = _field_names(sorted(partners, key=lambda family: family != lead))
    are_alike = len({facts[family] for family in partners}) == 1
    if len(named) < 2 or (are_alike and LABEL_WORDS.isdisjoint(named)):
        return {}
    # The digits of x_96.npy are no wildcard if there is no other such file.
    general = for_any_split if splits else str
    globs = {
        field: general(families[family][0]) if len(families[family]) == 1 else family
        for field, family in named.items()
    }
    if not splits:
        word = split_word(families[lead][0]) or ""
        globs = {field: glob.replace(SPLIT, word) for field, glob in globs.items()}
    if any(glob.endswith("*.npy") for glob in globs.values()):  # case*.npy would take case1_y.npy
        globs = {field: glob.replace("*", "*[0-9]") for field, glob in globs.items()}
    draft.source.update(root=tree.root, fields=globs)
    fields = {field: families[family] for field, family in named.items()}
    with_all = set.intersection(*({*map(split_of, own)} for own in fields.values()))
    whole = [n for own in fields.values() for n in own if not splits or split_of(n) in with_all]
    draft.reads(whole)
    draft.splits = in_order(map(split_word, whole)) if splits else []
    return fields


def _field_names(families: list[str]) -> dict[str, str]:
    """Each is called by the words that the others lack."""
    words = [words_of(family.removesuffix(".npy")) for family in families]
    shared = set.intersection(*map(set, words))
    names = ["_".join(word for word in own if word not in shared).lower() for own in words]
    named = {name or "data": family for name, family in zip(names, families, strict=True)}
    return named if len(named) == len(families) else {}


def _one_field(draft: Draft, tree: FileTree, names: list[str]) -> list[str]:
    facts_of = cache(partial(npy_facts, tree))

    def form_of(name: str) -> list[str]:
        """Labels are never more rows of the inputs, even if they have their type."""
        shape, dtype = facts_of(name)
        is_label = not LABEL_WORDS.isdisjoint(words_of(name.lower()))
        return [ascii((dtype, len(shape), is_label))]

    choice = choose_files(tree, names, form_of)
    choice.write_into(draft)
    if len(classes := class_folders_of(choice.files)) > 1:
        draft.doubt(
            "source",
            f"Folders such as {inline(classes[0])} give no labels. If they are classes, "
            'write source: {type: files, root: FOLDER, fields: {data: "*/*.npy"}, labels: '
            "folders} and decode: {data: {type: array}}.",
        )
    return [choice.first, *(name for name in choice.files if name != choice.first)]


def _choose_unit(
    draft: Draft, fields: dict[str, list[str]], samples: dict[str, list[ArrayFacts]]
) -> None:
    names, facts = next(iter(fields.values())), next(iter(samples.values()))
    shape, has_several = facts[0].shape, len(names) > max(1, len(draft.splits))
    is_image = len(shape) == 3 and shape[2] in (1, 3, 4) and min(shape[:2]) >= _SMALLEST_IMAGE
    is_vector = len(shape) <= 1 and facts[0].dtype.kind == "f" and len(fields) == 1
    rows_differ = len({each.shape[1:] for each in facts}) > 1
    if not shape or (has_several and (is_image or is_vector or rows_differ or "mask" in fields)):
        draft.source["unit"] = "file"
        draft.doubt("source.unit", "Each file is one sample. For each row, write unit: row.")
        ragged = [field for field, own in samples.items() if len({e.shape for e in own}) > 1]
        if ragged:
            axes = min(len(samples[field][0].shape) for field in ragged)
            draft.config["transforms"] = {"pad": {"fields": ragged, "axes": axes}}
            draft.doubt("transforms.pad", "The files differ in shape, and are padded with 0.")
    elif len(fields) == 1 and "series" in names[0].lower() and not draft.splits:
        preset = from_preset("time_series").config
        draft.source.update(window=preset["source"]["window"], stride=preset["source"]["stride"])
        draft.config["subset"] = preset["subset"]
        draft.doubt(
            "source.window",
            "By its name this is a time series, and each sample is so many steps. Write the "
            "length that you need, or remove window and stride for single rows.",
        )
    else:
        draft.source["unit"] = "row"
        draft.doubt(
            "source.unit",
            "Each row, along the first axis, is one sample. If each file is one, write unit: "
            "file. For a time series, add window: 96, as dataset=time_series does.",
        )
