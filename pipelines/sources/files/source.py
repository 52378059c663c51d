"""The `files` source."""

import hashlib
from typing import Any, Literal

import numpy as np

from pipelines.components.registry import register
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, listed
from pipelines.core.protocols import BuiltIn, Column, Columns, Indices
from pipelines.core.work import Work
from pipelines.sources.class_names import require_distinct
from pipelines.sources.files.class_folders import ClassFolders
from pipelines.sources.files.doubts import tell_of_mixed_splits
from pipelines.sources.files.patterns import FieldFiles
from pipelines.sources.files.wanted_files import with_ids, with_partners
from pipelines.sources.respelling import located
from pipelines.sources.small_files import fingerprint_of_some, size_facts
from pipelines.storage import store_for
from pipelines.storage.pairing import PairBy, pair_files
from pipelines.storage.versions import Paths

_UNPAIRED = "\nOr pass source.unpaired=leave_out to keep the samples that are whole."


@register.source("files")
class PartnerFiles(BuiltIn):
    """Files that belong together, such as an image and its mask. Each field is a path for `decode`.

    ```yaml
    source:
      type: files
      root: cityscapes
      fields:
        image: leftImg8bit/${split}/**/*_leftImg8bit.png
        mask: gtFine/${split}/**/*_gtFine_labelIds.png
    decode: {image: {}, mask: {}}
    ```

    Files with the same name make one sample. A file's name is what the wildcards matched, here
    `aachen/aachen_000000_000019`. For a folder it is the path from there, without the suffix.
    Separate wildcards, as in `*/*.png`, are joined by a space. Other spellings of a split are
    found, such as `validation` for `val`.

    Args:
        fields: For each field, a glob, a folder or a list of them.
        root: The folder at which those and `ids` start.
        ids: A text file with the name of each wanted sample on a line. The samples come in its
            order.
        labels: `folders` adds `label`, the number of the folder at the first wildcard of the first
            field. The class folders of the other splits count too, so a class has the same number
            in all.
        classes: The names of those folders, in the order of their numbers.
        unpaired: For a file or a line of `ids` that lacks a partner. The error shows the nearest
            name. `leave_out` keeps the complete samples and counts the rest.
        pair_by: `order` pairs the files by their natural order, and not by name.
        id_field: A field to hold each sample's name.
    """

    work = Work.LIGHT

    def __init__(
        self,
        context: Context,
        fields: dict[str, str | list[str] | None],
        root: str | None = None,
        ids: str | None = None,
        pair_by: PairBy = "name",
        unpaired: Literal["error", "leave_out"] = "error",
        labels: Literal["folders"] | None = None,
        classes: list[str] | None = None,
        id_field: str | None = None,
    ) -> None:
        patterns = {name: each for name, each in fields.items() if each is not None}
        _check(list(patterns), pair_by, unpaired, ids, labels, classes, id_field)
        store = store_for(context)
        sides = {name: FieldFiles(context, name, each, root) for name, each in patterns.items()}
        listings = {name: side.listing for name, side in sides.items()}
        found = sum(len(listing.paths) for listing in listings.values())
        if ids is not None:
            path = located(store, root, ids, context.split)
            listings = with_ids(listings, store, path, unpaired == "leave_out")
        elif unpaired == "leave_out":
            listings = with_partners(listings)
        listings = pair_files(listings, pair_by, _UNPAIRED)
        lead, first = next(iter(sides.values())), next(iter(listings.values()))
        _refuse_own_partners({name: each.paths for name, each in listings.items()})
        if ids is None:
            tell_of_mixed_splits(lead, first, context)

        self._texts = {name: Paths(listing.paths) for name, listing in listings.items()}
        if id_field:
            self._texts[id_field] = Paths(first.names)
        self._lead, self._labels, self.classes = self._texts[lead.field], None, classes
        if labels:
            self.classes, self._labels = ClassFolders(lead, context).numbered(first.paths, classes)
        paths = [path for listing in listings.values() for path in listing.paths]
        self._fingerprint = fingerprint_of_some(store, paths)
        self.file_sizes = np.broadcast_to(np.int64(1), len(first.paths))
        passed_over = {"files passed over": found - len(paths)}
        self.facts = {"files": len(paths), **size_facts(store, paths), **passed_over}

    def __len__(self) -> int:
        return len(self._lead)

    def read(self, indices: Indices) -> Columns:
        numbers = np.asarray(indices).tolist()
        columns: Columns = {
            name: [texts[number] for number in numbers] for name, texts in self._texts.items()
        }
        if self._labels is not None:
            columns["label"] = self._labels[numbers]
        return columns

    def column(self, field: str) -> Column | None:
        return self._labels if field == "label" else None

    def locate(self, index: int) -> str:
        return self._lead[index]

    def fingerprint(self) -> Any:
        return self._fingerprint

    def signature(self) -> Any:
        """Of the paths alone. A decoder answers for the files that it reads."""
        paths = b"".join(each.buffer for each in self._texts.values())
        return hashlib.sha256(paths).hexdigest(), self.classes


def _check(
    fields: list[str],
    pair_by: PairBy,
    unpaired: str,
    ids: str | None,
    labels: str | None,
    classes: list[str] | None,
    id_field: str | None,
) -> None:
    if not fields:
        raise ConfigError("source.fields is empty.\nGive each field a folder or a glob.")
    names = [*fields, *["label"] * bool(labels), *filter(None, [id_field])]
    if len(set(names)) < len(names):
        raise ConfigError(f"source has the fields {listed(names)}.\nGive each a name of its own.")
    if pair_by == "order" and (ids is not None or unpaired != "error"):
        option = "unpaired" if ids is None else "ids"
        raise ConfigError(f"source.{option} goes by names.\nLeave out source.pair_by=order.")
    require_distinct(classes)


def _refuse_own_partners(paths: dict[str, list[str]]) -> None:
    """Two fields that both list 1.jpg and 1.txt would pair each file with itself."""
    (lead, first), *others = paths.items()
    for field, own in others:
        if own == first:
            raise ConfigError(
                f'source.fields: "{lead}" and "{field}" name the same files.\nGive each field a '
                "glob for its own kind of file. To decode one file twice, use `from` in decode."
            )
