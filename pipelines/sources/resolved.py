"""Any source behind one interface. The layers above ask this what it offers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pipelines.core.columns import owned
from pipelines.core.errors import ConfigError, DataError, SampleError, describe, listed
from pipelines.core.protocols import Column, Columns, Indices, unwrapped
from pipelines.core.retrying import may_pass
from pipelines.core.sample_structure import SampleStructure
from pipelines.sources.capabilities import capabilities_of, name_of_read
from pipelines.sources.existing.datasets import MapStyleSource
from pipelines.sources.windows import Windows


class ResolvedSource:
    """`options` are the source's section of the config, or None if the user made it."""

    def __init__(self, instance: Any, options: Mapping[str, Any] | None = None) -> None:
        self.instance, self.options = instance, options
        self.capabilities = capabilities_of(instance)
        self._fields: list[str] | None = None

    @property
    def original(self) -> Any:
        """The object as the user knows it, without our adapter."""
        return unwrapped(self.instance)

    @property
    def size(self) -> int:
        return len(self.instance)

    @property
    def classes(self) -> list[str] | None:
        return getattr(self.instance, "classes", None)

    @property
    def facts(self) -> dict[str, Any]:
        facts = getattr(self.instance, "facts", None)
        return facts if isinstance(facts, dict) else {}

    @property
    def field_types(self) -> dict[str, Any]:
        """For fields of Python values: `list`, or the number type that every batch is to have."""
        types = (
            None if self.capabilities.is_existing else getattr(self.instance, "field_types", None)
        )
        return dict(types) if isinstance(types, Mapping) else {}

    @property
    def structure(self) -> SampleStructure | None:
        """How existing code gives its samples, unless they are plain dicts."""
        if self.capabilities.is_existing or self.capabilities.is_mix:
            return getattr(self.instance, "structure", None)
        return None

    @property
    def windows(self) -> Windows | None:
        """If its samples are runs of rows."""
        return self.instance.windows if self.capabilities.has_windows else None

    @property
    def row_group_sizes(self) -> Indices | None:
        """Of the runs of samples that can only be read together, if it has such."""
        given = getattr(self.instance, "row_group_sizes", None)
        if given is None or self.capabilities.is_existing:
            return None
        sizes = np.asarray(given, np.int64)
        if sizes.ndim != 1 or (sizes < 0).any() or sizes.sum() != self.size:
            raise ConfigError(
                f"{type(self.original).__name__}.row_group_sizes do not add up to its "
                f"{self.size:,} samples.\nGive the number of samples in each row group, in order."
            )
        return sizes

    @property
    def parts(self) -> list["ResolvedSource"]:
        """The sources of a mix, or else this one."""
        return list(self.instance.parts) if self.capabilities.is_mix else [self]

    @property
    def part_starts(self) -> Indices:
        """The number of each part's first sample, and after those the size."""
        return np.cumsum([0, *(part.size for part in self.parts)])

    def origins(self, indices: Indices) -> tuple[Indices, Indices]:
        """Of a mix: the part that each sample is from, and its number there."""
        parts, inner = self.instance.origins(indices)
        return parts, inner

    def changes_to(self, number: int) -> list[str]:
        """What a mix does to the samples of one of its `parts`."""
        return list(self.instance.changes_to(number)) if self.capabilities.is_mix else []

    def as_items(self) -> "ResolvedSource":
        """A source that `has_items`, giving them whole in place of their fields."""
        return ResolvedSource(MapStyleSource(self.original, whole=True), self.options)

    def narrowed_to(self, fields: list[str]) -> "ResolvedSource":
        """One whose samples may lack the other fields, if that spares reading them."""
        if not self.capabilities.reads_fields:
            return self
        narrowed = ResolvedSource(self.instance, self.options)
        narrowed.capabilities = replace(self.capabilities, reads_ahead=False)
        narrowed._fields = fields
        return narrowed

    def fingerprint(self) -> Any:
        return self.instance.fingerprint() if self.capabilities.has_fingerprint else None

    def column(self, field: str) -> Column | None:
        """All the values of a field, if they are known without reading."""
        return self.instance.column(field) if self.capabilities.knows_columns else None

    def lengths(self, field: str) -> Indices | None:
        """All the lengths of a field, if they are known without reading."""
        known = self.instance.lengths(field) if self.capabilities.knows_lengths else None
        return None if known is None else np.asarray(known, np.int64)

    def folders_of(self, indices: Indices) -> list[str | None]:
        """Of the file that holds each sample, if there is one."""
        if not self.capabilities.knows_folders:
            return [None] * len(indices)
        return list(self.instance.folders_of(indices))

    def place_of(self, index: int) -> str:
        return str(self.instance.locate(index)) if self.capabilities.locates else f"Sample {index}"

    def read_ahead(self, indices: Indices) -> None:
        if self.capabilities.reads_ahead:
            self.instance.read_ahead(indices)

    def release_files(self) -> None:
        """Closes what the source keeps open. A later read opens it again."""
        for part in self.parts:
            if part is not self:
                part.release_files()
            elif self.capabilities.keeps_files:
                self.instance.release_files()

    def read(self, indices: Indices, copy: bool = True) -> Columns:
        """Values may be deferred. The answer of other people's code is checked, and copied."""
        columns: Columns
        if self._fields and self.capabilities.is_trusted:
            columns = self.instance.read_narrowed(indices, self._fields)
        elif self.capabilities.has_deferred_read:
            columns = self.instance.read_deferred(indices)
        elif self.capabilities.is_trusted:
            columns = self.instance.read(indices)
        else:
            columns = self._checked_read(indices)
            if copy and not self.capabilities.gives_new_values:
                columns = {name: owned(column) for name, column in columns.items()}
        return columns

    def _lacks_a_place(self, error: DataError, indices: Indices) -> bool:
        """Whether a sample is to blame, and the message names the file of none."""
        if not self.capabilities.locates or type(error) is not DataError or may_pass(error):
            return False
        files = (self.place_of(index).partition(", ")[0] for index in indices.tolist())
        return not any(file in str(error) for file in files)

    def _checked_read(self, indices: Indices) -> Columns:
        name = name_of_read(self.original)
        try:
            columns: Columns = (
                self.instance.read_narrowed(indices.copy(), list(self._fields))
                if self._fields
                else self.instance.read(indices.copy())
            )
        except DataError as error:
            if not self._lacks_a_place(error, indices):
                raise
            if len(indices) == 1:
                raise DataError(f"{self.place_of(int(indices[0]))}: {error}") from error
            for at in range(len(indices)):  # the first that fails alone raises, with its place
                self._checked_read(indices[at : at + 1])
            raise
        except (ConfigError, SampleError):
            raise
        except Exception as error:
            raise DataError(
                f"{name} failed on the samples {listed(indices)}: {describe(error)}"
            ) from error
        if not isinstance(columns, Mapping):
            raise ConfigError(
                f"{name} returned {type(columns).__name__}.\n"
                "Return a dict from field to an array or a list, with an item for each index."
            )
        for field, column in columns.items():
            length = len(column) if np.iterable(column) and not isinstance(column, str) else "no"
            if length != len(indices):
                raise DataError(
                    f'{name} returned {length} items in "{field}" for {len(indices)} indices.\n'
                    "Return one item for each index, in the same order."
                )
        return columns
