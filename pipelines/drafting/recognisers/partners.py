"""Files that make one sample together, such as images/7.jpg and masks/7.png."""

import posixpath
import re
from collections import Counter, defaultdict
from typing import NamedTuple

from pipelines.core.errors import counted, listed
from pipelines.drafting.draft import SPLIT, Draft
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.kinds import kind_of, stem_of, suffix_of
from pipelines.drafting.names import (
    any_suffix_of,
    for_any_split,
    in_order,
    matching,
    split_of,
    split_word,
)
from pipelines.drafting.yaml_writing import inline
from pipelines.sources.split_names import is_split
from pipelines.storage.braces import members_of

MASK_WORDS = re.compile(r"mask|seg|label|annot|trimap|ground_?truth|\bgt\b", re.IGNORECASE)
_PART = (
    r"images?|imgs?|rgb|photos?|masks?|seg|segs|segmentations?|labels?|annotations?|annots?|gt"
    r"|ground_?truths?|trimaps?|depths?|edges?|(?:in|out)puts?|targets?|sources?|src|tgt|[hl][rq]"
    r"|blur(?:red|ry)?|sharp|noisy|clean|low|high|left|right|before|after|features?|x|y|a|b"
    r"|wavs?|audios?|videos?|clips|txt|texts?|captions?|transcripts?|json"
)
_ANY_SPLIT = re.escape(SPLIT)
_PART_FOLDER = re.compile(rf"(?:{_ANY_SPLIT}[_-]?)?({_PART})(?:[_-]?{_ANY_SPLIT})?", re.IGNORECASE)
_PART_ENDING = re.compile(rf"(.+?)([._-](?!.$)(?:{_PART}))", re.IGNORECASE | re.DOTALL)


class Role(NamedTuple):
    """What the files of one field have in common."""

    folder: str
    ending: str
    kind: str

    @property
    def word(self) -> str:
        matches = map(_PART_FOLDER.fullmatch, reversed(self.folder.split("/")))
        return (self.ending[1:] or next((found[1] for found in matches if found), "")).lower()


class _Place(NamedTuple):
    role: Role
    key: str
    """Partners have the same."""


def find_partners(names: list[str], lead_kind: str) -> dict[Role, list[str]]:
    """The largest set of the lead's kind comes first. Alone, it has no partners."""
    places = {name: _place_of(name) for name in names}
    repeated = {place for place, count in Counter(places.values()).items() if count > 1}
    files, keys = defaultdict[Role, list[str]](list), defaultdict[Role, set[str]](set)
    for name, (role, key) in places.items():
        if len(repeated) * 4 > len(places) and (role, key) in repeated:  # 7.jpg beside 7.png
            role = role._replace(kind=role.kind + suffix_of(name))
        files[role].append(name)
        keys[role].add(key)
    own = [role for role in files if role.kind.startswith(lead_kind)]
    lead = min(own, key=lambda role: (_is_secondary(role), -len(files[role])))
    fits = (role for role in files if 2 * len(keys[role] & keys[lead]) > len(keys[role]))
    partners = [role for role in fits if 4 * len(keys[role]) >= len(keys[lead])]
    partners = [role for role in partners if not _is_another_set(role, lead)]
    others = (name for role in own if role not in partners for name in files[role])
    if any(_lies_beside(name, lead) for name in others):  # left/ and right/ are two of many classes
        partners = [role for role in partners if role.kind != lead.kind or _is_mask(role)]
    return {role: files[role] for role in dict.fromkeys([lead, *partners])}


def class_folders_of(names: list[str]) -> list[str]:
    """The folders just below those that all the files of a split share."""
    start = _shared_folder(names).count("/") + bool(_shared_folder(names))
    rests = [name.split("/")[start:] for name in names]
    return sorted({rest[0] for rest in rests}) if all(len(rest) > 1 for rest in rests) else []


def write_partners(draft: Draft, tree: FileTree, fields: dict[str, list[str]]) -> None:
    """The options of a `files` source. A lone field may have class folders."""
    lead = next(iter(fields.values()))
    has_partners = len(fields) > 1
    in_splits = [name for name in lead if _folder_split(name)]
    if not has_partners and 2 * len(in_splits) > len(lead):
        lead, fields = in_splits, dict.fromkeys(fields, in_splits)
    globs = {field: _glob_of(names, has_partners) for field, names in fields.items()}
    draft.source.update(root=tree.root, fields=globs)
    if tree.only_file:
        draft.source["fields"] = dict.fromkeys(fields, tree.only_file)
        del draft.source["root"]
    elif has_partners:
        fields = {field: _with_matches(tree, globs[field], own) for field, own in fields.items()}
    read = [name for names in fields.values() for name in names]
    if any(SPLIT in glob for glob in globs.values()):
        with_all = set.intersection(*({*map(split_of, names)} for names in fields.values()))
        words = in_order(split_word(name) for name in lead if split_of(name) in with_all)
        respells = draft.source["type"] == "files" and "".join(words).islower()
        draft.splits = in_order(with_all) if respells else words
        read = [name for name in read if split_of(name) in with_all]
    draft.reads(read)
    if has_partners and draft.source["type"] == "files":
        _leave_out_unpaired(draft, tree, fields)
    elif not has_partners and len(classes := class_folders_of(lead)) > 1:
        draft.source["labels"] = "folders"
        draft.doubt(
            "source.labels",
            f"Folders such as {listed(map(inline, classes[:3]))} are taken as classes. Remove "
            "labels if they are not.",
        )


def _place_of(name: str) -> _Place:
    *folders, stem = for_any_split(stem_of(name)).split("/")
    is_marked = [SPLIT in each or _PART_FOLDER.fullmatch(each) for each in folders]
    depth = max((at + 1 for at, marked in enumerate(is_marked) if marked), default=0)
    found = _PART_ENDING.fullmatch(stem)
    stem, ending = (found[1], found[2]) if found else (stem, "")
    role = Role("/".join(folders[:depth]), ending, kind_of(name))
    return _Place(role, "/".join([split_of(name) or "", *folders[depth:], stem]))


def _is_another_set(role: Role, lead: Role) -> bool:
    """As cars/train/0.jpg is beside pets/train/0.jpg."""
    return role.kind == lead.kind and role.folder != lead.folder and not (role.word or lead.word)


def _lies_beside(name: str, role: Role) -> bool:
    above = posixpath.dirname(posixpath.dirname(for_any_split(name)))
    return "/" in name and above == posixpath.dirname(role.folder)


def _is_mask(role: Role) -> bool:
    return bool(MASK_WORDS.search(role.word))


def _is_secondary(role: Role) -> bool:
    is_answer = re.match(r"target|output|tgt|sharp|clean|high|h[rq]|after|depth|y$|b$", role.word)
    return _is_mask(role) or bool(is_answer) or role.kind.endswith(".png")


def _folder_split(name: str) -> str | None:
    return split_word(posixpath.dirname(name))


def _shared_folder(names: list[str]) -> str:
    """With `${split}`, if all lie in a folder that is named for one."""
    folders = {posixpath.dirname(name) for name in names}
    if all(map(split_word, folders)):
        general = {for_any_split(folder) for folder in folders}
        if SPLIT in (shared := posixpath.commonpath(list(general))):
            return shared
    return posixpath.commonpath(list(folders))


def _glob_of(names: list[str], has_partners: bool) -> str:
    role = _place_of(names[0]).role
    folder = role.folder if has_partners else _shared_folder(names)
    ending = role.ending if has_partners else ""
    depth = folder.count("/") + bool(folder)
    is_flat = all(name.count("/") == depth for name in names)
    start = "*"
    if SPLIT not in folder and _names_carry_splits(names):
        start = f"*{SPLIT}*"
    parts = [folder, "" if is_flat else "**", start + ending + any_suffix_of(names)]
    return "/".join(filter(None, parts))


def _with_matches(tree: FileTree, glob: str, names: list[str]) -> list[str]:
    """A glob may take more than it was made for, such as a README.txt among the captions."""
    words = in_order(map(split_word, names)) if SPLIT in glob else [""]
    members = (each for word in words for each in members_of(glob.replace(SPLIT, word), "glob"))
    globs = [spelling for member in members for spelling in member.spellings]
    return list(dict.fromkeys([*names, *matching(globs, tree.files)]))


def _names_carry_splits(names: list[str]) -> bool:
    words = {split_word(posixpath.basename(name)) for name in names}
    return len(words) > 1 and all(word and is_split(word) for word in words)


def _leave_out_unpaired(draft: Draft, tree: FileTree, fields: dict[str, list[str]]) -> None:
    keys = [{_place_of(name).key: name for name in names} for names in fields.values()]
    whole = set.intersection(*map(set, keys))
    alone = [name for each in keys for key, name in each.items() if key not in whole]
    alone = [name for name in alone if name in draft.files_read]
    roles = [_place_of(names[0]).role for names in fields.values()]
    suffixes = [{*map(suffix_of, names)} for names in fields.values()]
    for role, own in zip(roles[1:], suffixes[1:], strict=True):
        if role.folder == roles[0].folder and not roles[0].ending and own & suffixes[0]:
            draft.source["unpaired"] = "leave_out"
            draft.doubt(
                "source.unpaired",
                f"The first glob also matches the files that end in {inline(role.ending)}, which "
                "this leaves out of it. So it does with any file that lacks its partner.",
            )
    if alone and tree.is_whole:
        draft.source["unpaired"] = "leave_out"
        draft.doubt(
            "source.unpaired",
            f"Left out for lack of a partner: {counted(len(alone), 'file')}, such as "
            f"{inline(alone[0])}. Write unpaired: error to refuse such data.",
        )
