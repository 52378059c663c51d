"""The `tokens` source."""

from typing import Literal

import numpy as np

from pipelines.components.options import Count, Positive
from pipelines.components.registry import register
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError
from pipelines.core.protocols import BuiltIn, Columns, Indices
from pipelines.core.urls import joined
from pipelines.core.work import Work
from pipelines.sources.file_source import FileSource, file_facts
from pipelines.sources.folder_doubts import doubt_choice_of_files
from pipelines.sources.numbering import Numbering
from pipelines.sources.split_files import of_the_split
from pipelines.sources.tokens.boundaries import boundaries_in
from pipelines.sources.tokens.megatron import with_suffix
from pipelines.sources.tokens.token_files import TokenFiles
from pipelines.sources.tokens.units import TokenDocuments, TokenWindows
from pipelines.sources.windows import Windows
from pipelines.storage import store_for
from pipelines.storage.file_set import FileSet
from pipelines.storage.globs import has_wildcard
from pipelines.storage.listing import Listing, list_files

IdType = Literal["uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"]


@register.source("tokens")
class Tokens(FileSource, BuiltIn):
    """Windows or documents of token files: bare ones, npy, llm.c's and Megatron's."""

    work = Work.LIGHT

    def __init__(
        self,
        context: Context,
        path: str | list[str],
        window: Positive | None = None,
        stride: Positive | None = None,
        dtype: IdType | None = None,
        eos: Count | None = None,
        bos: Count | None = None,
        unit: Literal["window", "document"] = "window",
        root: str | None = None,
        by_split: bool | None = None,
        check_dtype: bool = True,
    ) -> None:
        if unit == "window" and not window:
            raise ConfigError(
                "source.window is required.\nSet it to the tokens of a sample, or pass "
                "source.unit=document."
            )
        if unit == "document" and (window or stride):
            raise ConfigError(
                "source.unit=document makes each document a sample, and source.window each run of "
                "tokens.\nKeep one of them."
            )
        listing = of_the_split(_listed(context, path, root), context, "source.path", by_split)
        files = FileSet(
            store_for(context),
            listing.paths,
            label="files",
            progress=context.progress,
            scattered=context.access == "scattered",
        )
        files.take_fingerprint()
        self._tokens = tokens = TokenFiles(files, dtype, check_dtype, context)
        if not tokens.counts.any():
            raise DataError(f"{files.paths[0]} holds no tokens.\nGive a path to files that do.")
        boundaries = boundaries_in(tokens, eos, bos, context)
        facts = file_facts(files, max(0, listing.passed_over - len(tokens.indexes)))
        facts["tokens"] = int(tokens.counts.sum())
        self.windows = Windows.of(tokens.counts, window, stride, files.paths, noun="token")
        self._unit: TokenWindows | TokenDocuments
        if self.windows:
            self._unit = TokenWindows(tokens, self.windows, boundaries)
            facts["tokens left over"] = self.windows.left_over
            self.fixed_sample_bytes = 8 * self.windows.length * (3 if boundaries else 1)
        elif boundaries:
            self._unit = TokenDocuments(tokens, boundaries, context)
        else:
            raise ConfigError(
                "source.unit is document, but the files do not say where documents end.\n"
                "Set source.eos to the id that ends each, or source.bos to the one that begins "
                "it, as in llm.c's files."
            )
        super().__init__(files, Numbering(self._unit.counts), facts)

    def read(self, indices: Indices) -> Columns:
        return self._unit.read(*self._numbering.locate(np.asarray(indices, np.int64)))

    def read_ahead(self, indices: Indices) -> None:
        files, numbers = self._numbering.locate(indices)
        self._tokens.prefetch(files, *self._unit.extents(files, numbers))

    def lengths(self, field: str) -> Indices | None:
        return self._unit.lengths() if field == "input_ids" else None

    def locate(self, index: int) -> str:
        files, numbers = self._numbering.locate(np.array([index], np.int64))
        (first,), (stop,) = self._unit.extents(files, numbers)
        return f"{self._files.paths[int(files[0])]}, tokens {first} to {stop - 1}"

    def signature(self) -> str:
        return self._tokens.signature

    def fingerprint(self) -> str:
        return f"{super().fingerprint()} {self._unit.name}"

    def release_files(self) -> None:
        self._tokens.release_files()
        self._unit.release_files()


def _listed(context: Context, path: str | list[str], root: str | None) -> Listing:
    store = store_for(context)
    patterns = [
        with_suffix(store, store.absolute(joined(root, each)))
        if each and not has_wildcard(each)
        else each
        for each in ([path] if isinstance(path, str) else path)
    ]
    listing = list_files(
        store,
        patterns,
        (".bin", ".npy"),
        option="source.path",
        root=root,
        progress=context.progress,
    )
    doubt_choice_of_files(listing, context, "source.path")
    return listing
