"""The `npy` source."""

from typing import Any, Literal

import numpy as np
import pydantic

from pipelines.components.options import Positive
from pipelines.components.registry import register
from pipelines.core.context import Context
from pipelines.core.deferred import realised
from pipelines.core.errors import ConfigError, DataError, counted
from pipelines.core.protocols import BuiltIn, Column, Columns, Indices
from pipelines.core.work import Work
from pipelines.sources.folder_doubts import doubt_choice_of_files
from pipelines.sources.npy.archives import MemberExtents, is_archive, open_archives
from pipelines.sources.npy.arrays import ArrayOptions, Arrays
from pipelines.sources.npy.doubts import (
    doubt_labels_among,
    doubt_labels_beside,
    doubt_pictures,
    members_of_one_split,
)
from pipelines.sources.npy.header import MAX_HEADER_BYTES
from pipelines.sources.npy.raw_values import ReadAs, converted
from pipelines.sources.numbering import Numbering
from pipelines.sources.split_files import of_the_split
from pipelines.sources.windows import Windows
from pipelines.storage import store_for
from pipelines.storage.cache.copies import MAX_UNPACKED_GB
from pipelines.storage.file_set import FileSet
from pipelines.storage.listing import list_files
from pipelines.storage.pairing import PairBy, pair_files

# From here on, copying a batch takes long enough to be worth a thread.
_LONG_SAMPLE_BYTES = 32 * 1024


@register.source("npy")
class Npy(BuiltIn):
    """Rows of NumPy arrays in npy and npz files, memory-mapped.

    ```yaml
    source: {type: npy, root: data, fields: {x: "*_x.npy", y: "*_y.npy"}}
    ```

    - Indexing reads only the header of an npy file. Files may differ in their number of rows, and
      may have none. Rows of different lengths need the `pad` transform.
    - Numbers keep their type, in any byte or memory order. Strings become lists. The members of a
      structured array become fields, called `name.member` if there are several fields.
    - The arrays of an npz file become fields too. An uncompressed npz is read in place, and its
      CRCs are checked while indexing unless a field's files exceed 1 GB. A compressed one is
      unpacked once into the cache.
    - It warns of labels such as `y.npy` beside or among the files of `path`, of several splits in
      one npz file, and of files that look like one image each. Setting `fields`, `members` or
      `unit` ends the warning.
    - These are errors at the start: a file that is cut short, has more rows than its header says or
      holds several saved arrays; mixed types within a field; a missing partner; partners with
      unequal numbers of rows.

    Args:
        path: A file, folder, glob or list of them. The rows are the field `data`.
        fields: In place of `path`, `{name: glob}` for several fields. They are paired file by file
            and row by row.
        root: The folder at which relative paths start.
        unit: `file` makes each file one sample. By default each row is one.
        pair_by: `name` pairs the files whose wildcards matched the same text. `order` pairs them by
            position.
        members: The arrays to read from npz files, by default all. `{old: new}` renames them too,
            and `{"x_${split}": image}` takes the split's.
        window: Makes each sample this many consecutive rows. See docs/reference/subsets.md#windows.
        stride: The rows from one window's start to the next, by default the window.
        by_split: `true` takes only the files that have the split in their path, and `false` all.
        allow_pickle: Reads object arrays, which are otherwise refused. Unpickling can run any code,
            so trust the files. Each file is then loaded whole and kept in memory.
        read_as: What raw values (`V2` and the like) stand for. `bfloat16`, as ml_dtypes saves it,
            gives float32, and `bytes` their bytes. Without it, raw values of one or two bytes are
            refused unless a transform converts them.
        max_header_bytes: Refuses a file with a longer header.
        max_unpacked_gb: Refuses an npz file that unpacks to more.
    """

    def __init__(
        self,
        context: Context,
        path: str | list[str] | None = None,
        fields: dict[str, str | list[str] | None] | None = None,
        root: str | None = None,
        unit: Literal["row", "file"] | None = None,
        pair_by: PairBy = "name",
        members: list[str] | dict[str, str | None] | None = None,
        allow_pickle: bool = False,
        max_header_bytes: Positive = MAX_HEADER_BYTES,
        max_unpacked_gb: pydantic.PositiveFloat = MAX_UNPACKED_GB,
        read_as: ReadAs | None = None,
        window: Positive | None = None,
        stride: Positive | None = None,
        by_split: bool | None = None,
    ) -> None:
        if unit == "file" and (window or stride):
            raise ConfigError(
                "source.unit=file makes each file a sample, and source.window each run of rows.\n"
                "Keep one of them."
            )
        patterns = {
            name: pattern for name, pattern in (fields or {}).items() if pattern is not None
        }
        if (path is None) == (not patterns):
            raise ConfigError(
                "The npy source needs either source.path or source.fields, and not both.\n"
                "Use source=npy source.path=PATH for one field, or source.root=FOLDER with fields."
            )
        listings = {}
        for name, pattern in (patterns if path is None else {"data": path}).items():
            option = "source.path" if path is not None else f"source.fields.{name}"
            listing = list_files(
                store_for(context),
                pattern,
                (".npy", ".npz"),
                option=option,
                root=root,
                label=name,
                progress=context.progress,
            )
            doubt_choice_of_files(listing, context, option)
            listings[name] = of_the_split(listing, context, option, by_split)
        paired = {name: each.paths for name, each in pair_files(listings, pair_by).items()}
        if isinstance(path, str) and len(paired["data"]) > 1:
            doubt_labels_among(listings["data"], context)
        elif isinstance(path, str) and not is_archive(paired["data"][0]):
            doubt_labels_beside(paired["data"][0], context)
        new_names = _new_names(members, context.split)
        wanted = list(new_names) or None if isinstance(members, dict) else members
        self._one_split: str | None = None
        options = ArrayOptions(allow_pickle, max_header_bytes)
        self._read_as = read_as
        self._fields: dict[str, Arrays] = {}
        for name, paths in paired.items():
            files = FileSet(
                store_for(context),
                paths,
                label=name,
                progress=context.progress,
                scattered=context.access == "scattered",
            )
            files.take_fingerprint(context.cache_dir)
            if not _are_archives(paths):
                self._fields[name] = Arrays(name, files, files, options, context)
                continue
            found, readable = open_archives(files, wanted, max_unpacked_gb, context)
            self._one_split = self._one_split or (None if wanted else members_of_one_split(found))
            extents = MemberExtents(readable, found)
            for member in found:
                own = new_names.get(member, member)
                field = own if path else f"{name}.{own}" if len(found) > 1 else name
                self._fields[field] = Arrays(
                    field, files, readable, options, context, member, extents
                )
        self._first = next(iter(self._fields.values()))
        self._by_row = unit != "file"
        if self._by_row:
            self._check_rows()
        if self._one_split:
            context.doubt(
                f"{self._first.originals.paths[0]} has arrays of several splits, and each sample "
                f"takes from all.\nTo take one split, write {self._one_split}."
            )
        if not (unit or window):
            doubt_pictures(self._first, context)
        self.windows = Windows.of(self._first.rows, window, stride, self._first.names)
        rows = self.windows.counts if self.windows else self._first.rows
        self.file_sizes = rows if self._by_row else np.ones_like(rows)
        self._numbering = Numbering(self.file_sizes)
        defers = context.reads_patches and not (self.windows or read_as)
        self._volumes = [
            name
            for name, each in self._fields.items()
            if defers and each.holds_volumes(self._by_row)
        ]

        sample_bytes = max(
            arrays.row_bytes * (window or 1) if self._by_row else arrays.files.sizes.mean()
            for arrays in self._fields.values()
        )
        self.work = Work.NATIVE if sample_bytes >= _LONG_SAMPLE_BYTES else Work.LIGHT
        if self._by_row and all(each.has_plain_rows for each in self._fields.values()):
            row_bytes = sum(each.row_bytes for each in self._fields.values())
            self.fixed_sample_bytes = row_bytes * (window or 1)
        # The arrays of an npz file share it.
        originals = {each.originals.signature: each.originals for each in self._fields.values()}
        self.facts = {
            "files": sum(len(paths) for paths in paired.values()),
            "bytes": sum(int(each.sizes.sum()) for each in originals.values()),
            "files passed over": sum(listing.passed_over for listing in listings.values()),
        }

    def _check_rows(self) -> None:
        first = self._first
        for arrays in self._fields.values():
            arrays.require_rows()
            unequal = arrays.rows != first.rows
            if unequal.any():
                number = int(unequal.argmax())
                fix = (
                    "Write the pair again, pass source.unit=file if each file is one sample, or "
                    "choose among an npz file's arrays with source.members."
                )
                raise DataError(
                    f"{first.names[number]} has {counted(first.rows[number], 'row')}, but "
                    f"its partner {arrays.names[number]} has {arrays.rows[number]:,}.\n"
                    + (f"To take one split, write {self._one_split}." if self._one_split else fix)
                )

    def __len__(self) -> int:
        return self._numbering.size

    def read(self, indices: Indices) -> Columns:
        return realised(self.read_deferred(indices))

    def read_deferred(self, indices: Indices) -> Columns:
        return self._read(indices, self._fields)

    def read_narrowed(self, indices: Indices, fields: list[str]) -> Columns:
        if not self._fields.keys() >= set(fields) or any(
            self._fields[f].dtype.names for f in fields
        ):
            return self.read_deferred(indices)
        return self._read(indices, {name: self._fields[name] for name in fields})

    def _read(self, indices: Indices, fields: dict[str, Arrays]) -> Columns:
        files, rows = self._numbering.locate(np.asarray(indices, np.int64))
        columns: Columns = {}
        for name, arrays in fields.items():
            if name in self._volumes:
                column = arrays.volumes(files, rows if self._by_row else None)
            elif self.windows:
                column = arrays.read_windows(files, rows, self.windows)
            else:
                column = arrays.read_rows(files, rows) if self._by_row else arrays.read_files(files)
            if arrays.dtype.names is None:
                columns[name] = column
            else:
                prefix = f"{name}." if len(self._fields) > 1 else ""
                columns |= {prefix + part: _member(column, part) for part in arrays.dtype.names}
        if self._read_as:
            return {name: converted(column, self._read_as) for name, column in columns.items()}
        return columns

    def read_ahead(self, indices: Indices) -> None:
        files, rows = self._numbering.locate(indices)
        stride, count = (self.windows.stride, self.windows.length) if self.windows else (1, 1)
        for name, arrays in self._fields.items():
            if name in self._volumes:  # which part is needed shows only later
                continue
            if self._by_row:
                arrays.prefetch_rows(files, rows * stride if stride > 1 else rows, count)
            else:
                arrays.prefetch_files(files)

    def release_files(self) -> None:
        for arrays in self._fields.values():
            arrays.release_files()

    def lengths(self, field: str) -> Indices | None:
        arrays = self._fields.get(field)
        if arrays is None or arrays.dtype.names or arrays.dtype.hasobject:
            return None
        if not self._by_row:
            return arrays.rows
        if self.windows:
            return np.full(len(self), self.windows.length)
        lengths = arrays.row_lengths()
        return None if lengths is None else np.repeat(lengths, arrays.rows)

    def signature(self) -> Any:
        return [arrays.files.signature for arrays in self._fields.values()]

    def locate(self, index: int) -> str:
        number, row = self._numbering.locate_one(index)
        path = self._first.names[number]
        if self.windows:
            return f"{path}, {self.windows.place_of(row)}"
        return f"{path}, row {row}" if self._by_row else path

    def fingerprint(self) -> Any:
        files = sorted(arrays.originals.fingerprint() for arrays in self._fields.values())
        return [*files, self.windows.fingerprint()] if self.windows else files


def _new_names(members: list[str] | dict[str, str | None] | None, split: str) -> dict[str, str]:
    if not isinstance(members, dict):
        return {}
    # A config's keys are not interpolated.
    stored = {old.replace("${split}", split): new for old, new in members.items()}
    names = {old: new or old for old, new in stored.items()}
    if len(set(names.values())) < len(names):
        raise ConfigError("source.members gives two arrays one name.\nMake the new names differ.")
    return names


def _member(column: Column, name: str) -> Column:
    return [value[name] for value in column] if isinstance(column, list) else column[name]


def _are_archives(paths: list[str]) -> bool:
    kinds = {is_archive(path): path for path in paths}
    if len(kinds) > 1:
        raise DataError(
            f"{kinds[True]} is an npz file and {kinds[False]} is not.\n"
            "Give a glob for one kind, such as *.npy."
        )
    return True in kinds
