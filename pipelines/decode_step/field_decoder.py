"""One entry of the `decode` section. It runs as a transform does, before the first of them."""

from dataclasses import dataclass
from typing import Any

from pipelines.components.options import OptionError, parameters_of
from pipelines.core.columns import to_samples
from pipelines.core.context import Context
from pipelines.core.deferred import is_deferred
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.errors import ConfigError, DataError, SampleError, describe
from pipelines.core.protocols import Array, BuiltIn, Column, Columns, Indices, Sample, optional
from pipelines.core.work import work_of
from pipelines.decode_step.contents import ContentFinder
from pipelines.decode_step.field_paths import values_at
from pipelines.decode_step.lookup import Lookup
from pipelines.decode_step.versions import version_of
from pipelines.sources.resolved import ResolvedSource
from pipelines.storage.store import refuse_if_out_of_descriptors
from pipelines.transforms.draws import Draws


@dataclass(frozen=True)
class DecodeEntry:
    field: str
    reads: str
    decoder: Any
    finder: ContentFinder
    context: Context

    @property
    def takes_values(self) -> bool:
        return bool(getattr(self.decoder, "takes_values", False))


class FieldDecoder(BuiltIn):
    """`earlier` are the entries that make the field which this one reads."""

    takes_deferred = True

    def __init__(
        self, entry: DecodeEntry, source: ResolvedSource, earlier: list["FieldDecoder"]
    ) -> None:
        self.field, self.reads, self.decoder = entry.field, entry.reads, entry.decoder
        self.finder, self.source, self.earlier = entry.finder, source, earlier
        self.work = work_of(getattr(self.decoder, "func", self.decoder))
        self.takes_values = entry.takes_values
        self._from_value = optional(self.decoder, "from_value")
        self._context, self._version = entry.context, list[Any]()
        self._call_takes_sample = _takes_sample(self.decoder)
        self._from_value_takes_sample = _takes_sample(self._from_value)

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        return self.decode(columns, draws.indices)

    def decode(self, columns: Columns, indices: Indices) -> Columns:
        try:
            values = values_at(columns, self.reads)
            if whole_batch := optional(self.decoder, "decode_batch"):
                return columns | {self.field: whole_batch(values)}
            return columns | {self.field: self._each(values, columns, indices)}
        except OptionError as error:
            raise ConfigError(f"decode.{self.field}.{error}") from None

    def folders_of(self, indices: Indices) -> list[str | None]:
        if self.takes_values or self.finder.root:
            return [None] * len(indices)
        for step in reversed(self.earlier):
            if isinstance(step.decoder, Lookup):  # the path is from a row of its source
                return [step.decoder.folder] * len(indices)
        return self.source.folders_of(indices)

    def _each(self, values: Column, columns: Columns, indices: Indices) -> list[Any]:
        count, decoded = len(indices), list[Any]()
        is_needed = self._call_takes_sample or self._from_value_takes_sample
        samples: list[Sample] = to_samples(columns, count) if is_needed else [{}] * count
        folders, keys = self.folders_of(indices), columns.get("__key__", [None] * count)
        if not self.takes_values:
            self.finder.fetch_soon(values, folders)
        try:
            for each in zip(values, folders, samples, strict=True):
                decoded.append(self._one(*each))
        except (ConfigError, OptionError, MemoryError):
            raise
        except Exception as error:
            refuse_if_out_of_descriptors(error)
            failed = f'the decoder of "{self.field}" failed: {describe(error)}'
            cause = str(error) if isinstance(error, DataError) else failed
            raise SampleError(len(decoded), _with_key(cause, keys[len(decoded)])) from error
        return [
            self._placed(each, index, key)
            if isinstance(each, DeferredImage) and not isinstance(value, str)
            else each
            for each, value, index, key in zip(decoded, values, indices.tolist(), keys, strict=True)
        ]

    def _placed(self, picture: DeferredImage, index: int, key: Any) -> DeferredImage:
        """Damage shows only where a later step needs pixels, and bytes have no path to name."""

        def decode(*arguments: int) -> Array:
            try:
                return picture.decode(*arguments)
            except DataError as error:
                if (place := self.source.place_of(index)) in str(error):
                    raise
                raise DataError(f"{place}: {_with_key(str(error), key)}") from error

        return picture._replace(decode=decode)

    def _one(self, value: Any, folder: str | None, sample: Sample) -> Any:
        beside = {"sample": sample} if self._call_takes_sample else {}
        if self.takes_values:
            return self.decoder(value, **beside)
        content = self.finder.content_of(value, folder)
        if content is None:
            return self._of_no_file(value, folder, sample)
        try:
            return self.decoder(content, **beside)
        except DataError as error:
            if isinstance(error.__cause__, FileNotFoundError):
                raise self.finder.missing(content.name, folder) from None
            raise

    def _of_no_file(self, value: Any, folder: str | None, sample: Sample) -> Any:
        if value is None or (isinstance(value, dict) and value.keys() == {"bytes", "path"}):
            raise DataError(
                f'"{self.reads}" is null, so there is nothing to decode.\n'
                "Leave such samples out with subset.where or loader.on_error=skip."
            )
        is_list = isinstance(value, list | tuple)
        if is_list and value and self.finder.content_of(value[0], folder):
            items = (self._one(item, folder, sample) for item in value)
            # Nothing looks for deferred values inside a list.
            return [item.realise() if is_deferred(item) else item for item in items]
        if self._from_value:
            beside = {"sample": sample} if self._from_value_takes_sample else {}
            return self._from_value(value, **beside)
        if is_list and not value:
            return []
        raise DataError(
            f'"{self.reads}" holds {type(value).__name__}, which is neither a path nor bytes.\n'
            f"Name the field with the files in decode.{self.field}.from, or remove that entry."
        )

    def lengths_after(self, field: str, lengths: Indices) -> Indices | None:
        return None if field == self.field else lengths

    def types_after(self, types: dict[str, Any]) -> dict[str, Any]:
        others = {name: kind for name, kind in types.items() if name != self.field}
        is_listed = isinstance(self.decoder, Lookup) and self.decoder.gives_text
        return others | {self.field: list} if is_listed else others

    def signature(self) -> Any:
        """For caches. Finding it may take a look at every file, so that is done once."""
        self._version = self._version or version_of(self, self._context)
        return self._version

    def release_files(self) -> None:
        if release := optional(self.decoder, "release_files"):
            release()


def _with_key(cause: str, key: Any) -> str:
    """A sample of a tar shard is found by its `__key__`, which its place does not have."""
    return f"{key}: {cause}" if isinstance(key, str) else cause


def _takes_sample(function: Any) -> bool:
    return callable(function) and any(each.name == "sample" for each in parameters_of(function)[1:])
