"""What the sources of pictures with boxes share."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pipelines.core.context import Context
from pipelines.core.declared import Boxes, PerBox
from pipelines.core.deferred import realised
from pipelines.core.errors import DataError, counted, first_line
from pipelines.core.progress import notice
from pipelines.core.protocols import Array, BuiltIn, Columns, Indices
from pipelines.core.work import Work
from pipelines.decoders.images import Color, largest_file, open_picture
from pipelines.sources.detection.box_table import BoxTable
from pipelines.sources.small_files import fingerprint_of_some, size_facts
from pipelines.storage import store_for
from pipelines.storage.file_set import FileSet
from pipelines.storage.versions import Paths


class PictureOptions(NamedTuple):
    color: Color
    reduced_decoding: bool
    max_pixels: int


class PicturesWithBoxes(BuiltIn):
    """`faults` says what is wrong with the annotations of some samples, which are bad ones."""

    work = Work.NATIVE
    classes: list[str]

    def __init__(
        self,
        context: Context,
        paths: Sequence[str],
        table: BoxTable,
        faults: dict[int, str],
        options: PictureOptions,
    ) -> None:
        self._store, self._progress = store_for(context), context.progress
        self._paths, self._table, self._faults = Paths(paths), table, faults
        self._options, self._gives_bytes = options, "image" in context.decoded_fields
        # Of the pictures alone, so that a run can be resumed once a label has been corrected.
        self._fingerprint = fingerprint_of_some(self._store, paths)
        self.file_sizes = np.broadcast_to(np.int64(1), len(paths))
        self.facts: dict[str, int] = {
            "files": len(paths),
            **size_facts(self._store, paths),
            "boxes": len(table.corners),
            "images without boxes": int((table.counts == 0).sum()),
        }
        if faults:
            notice(
                f"The annotations of {counted(len(faults), 'image')} cannot be read. "
                f"The first: {first_line(faults[min(faults)])}"
            )

    def _in_pixels(self, number: int, corners: Array, size: tuple[int, int], data: bytes) -> Array:
        """The boxes on the upright picture, which has this height and width and these bytes."""
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self._paths)

    def read(self, indices: Indices) -> Columns:
        return realised(self.read_deferred(indices))

    def read_deferred(self, indices: Indices) -> Columns:
        numbers, table = np.asarray(indices).tolist(), self._table
        paths, images, boxes = [self._paths[number] for number in numbers], list[Any](), []
        files = self._store.read_files(paths, largest_file(self._options.max_pixels))
        for number, path, data in zip(numbers, paths, files, strict=True):
            if number in self._faults:
                raise DataError(self._faults[number])
            image = open_picture(path, data, *self._options)
            images.append(data if self._gives_bytes else image)
            corners = self._in_pixels(
                number, table.corners[table.rows_of(number)], image.size, data
            )
            boxes.append(np.array(corners, np.float32).view(Boxes))
        columns: Columns = {"image": images, "boxes": boxes}
        for name, values in table.per_box.items():
            columns[name] = [values[table.rows_of(each)].copy().view(PerBox) for each in numbers]
        return columns

    def read_ahead(self, indices: Indices) -> None:
        self._store.prefetch_files(self._paths[number] for number in indices.tolist())

    def lengths(self, field: str) -> Indices | None:
        return self._table.counts if field == "boxes" or field in self._table.per_box else None

    def locate(self, index: int) -> str:
        return self._paths[index]

    def fingerprint(self) -> Any:
        return self._fingerprint

    def signature(self) -> Any:
        paths = [self._paths[number] for number in range(len(self))]
        files = FileSet(self._store, paths, label="images", progress=self._progress)
        arrays = self._table.starts, self._table.corners, *self._table.per_box.values()
        boxes = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
        return files.signature, boxes, sorted(self._faults)
