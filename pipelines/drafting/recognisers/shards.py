"""Tar shards in the WebDataset convention, by their first samples."""

import io
import re
import tarfile
from collections import defaultdict
from contextlib import suppress
from functools import cache, partial
from typing import IO

from pipelines.core.errors import DataError, listed
from pipelines.drafting.draft import Draft, new_draft
from pipelines.drafting.file_choice import choose_files
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.heads import head_of
from pipelines.drafting.kinds import MEDIA, is_document, kind_of
from pipelines.drafting.recognisers.decoding import add_decoder, add_transforms
from pipelines.drafting.recognisers.partners import MASK_WORDS
from pipelines.drafting.yaml_writing import inline

_SAMPLES_JUDGED = 8
_UNPACKED_BYTES = 8 << 20
_FIELDS = {"cls": "label", "txt": "text"}


def draft_shards(tree: FileTree, names: list[str]) -> Draft:
    samples_of = cache(partial(_first_samples, tree))
    choice = choose_files(tree, names, lambda name: _fields(samples_of(name)))
    samples = samples_of(choice.first)
    draft = new_draft("Tar shards, in which 7.jpg and 7.cls make one sample", "tar")
    choice.write_into(draft)
    fields = _fields(samples)
    shared = {
        field: endings
        for field, endings in fields.items()
        if all(set(endings) & set(own) for own in samples.values())
    }
    if not shared or all(
        kind_of(f".{each[0]}") in ("csv", "tsv", "parquet") for each in shared.values()
    ):
        raise DataError(
            f"{tree.path(choice.first)} is an archive, but no shard of samples: it starts with "
            f"{listed(samples, 3)}.\nUnpack it, and give its folder."
        )
    draft.source["fields"] = {name: e[0] if len(e) == 1 else e for name, e in shared.items()}
    draft.doubt(
        "source.fields",
        f"These are the endings that the first {len(samples)} samples share, and files with "
        f"others are not read{_such_as(fields, shared)}. A field may list several, as in "
        "image: [jpg, png].",
    )
    if len(shared) == 1 and any("/" in key.removeprefix("./") for key in samples):
        draft.doubt(
            "source",
            "The files lie in folders, whose names become no labels. If they are classes, unpack "
            "the archive and run pipelines init on its folder.",
        )
    for field, endings in shared.items():
        kind = kind_of(f".{endings[0]}")
        if kind == "image" and field != "image" and MASK_WORDS.search(field):
            kind = "mask"
        elif kind == "image" and "depth" in field:
            kind = "array"
        if kind in (*MEDIA, "mask", "array"):
            add_decoder(draft, field, kind)
    add_transforms(draft)
    return draft


def _such_as(fields: dict[str, list[str]], shared: dict[str, list[str]]) -> str:
    others = [ending for name, each in fields.items() if name not in shared for ending in each]
    return f", such as {listed(map(inline, others))}" if others else ""


def _fields(samples: dict[str, list[str]]) -> dict[str, list[str]]:
    """A jpg in one sample and a png in another are one field. Side by side they are two."""
    fields = defaultdict[str, dict[str, None]](dict)
    for endings in samples.values():
        taken = set()
        for ending in sorted(endings, key=lambda each: ("." in each, each)):
            kind = kind_of(f".{ending}")
            name = kind if kind in MEDIA and "." not in ending else _FIELDS.get(ending, ending)
            name = re.sub(r"\W", "_", ending if name in taken else name.partition(".")[0])
            name = re.sub(r"\W", "_", ending) if name in taken else name
            taken.add(name)
            fields[name][ending] = None
    return {name: list(endings) for name, endings in fields.items()}


def _first_samples(tree: FileTree, name: str) -> dict[str, list[str]]:
    """The endings of each key's files."""
    if name.lower().endswith(".tar"):
        with suppress(tarfile.TarError), tree.store.open(tree.path(name)) as file:
            if samples := _samples_in(file):
                return samples
    with suppress(tarfile.TarError):
        if samples := _samples_in(io.BytesIO(head_of(tree, name, _UNPACKED_BYTES)[0])):
            return samples
    raise DataError(
        f"{tree.path(name)} is no tar archive, or holds no files.\nCopy it again. In a git clone, "
        "run git lfs pull."
    )


def _samples_in(file: IO[bytes]) -> dict[str, list[str]]:
    samples = defaultdict[str, list[str]](list)
    with tarfile.open(fileobj=file, mode="r:") as archive:
        try:
            for member in archive:
                folder, slash, name = member.name.rpartition("/")
                stem, _, ending = name.partition(".")
                if not (member.isreg() and stem and ending) or is_document(name):
                    continue
                if folder + slash + stem not in samples and len(samples) == _SAMPLES_JUDGED:
                    break
                samples[folder + slash + stem].append(ending.lower())
        except tarfile.TarError:  # the head ends here, perhaps within a sample
            if len(samples) > 1:
                samples.popitem()
    return dict(samples)
