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
    """Windows or documents of token files, as int64 `input_ids`.

    ```yaml
    source: {type: tokens, path: train.bin, dtype: uint16, window: 1024, eos: 50256}
    collate: {type: causal_lm}
    ```

    It reads bare ids (nanoGPT's `.bin`, OLMo's `.npy`), npy arrays with one axis, llm.c's `.bin`,
    and Megatron's `.bin` with its `.idx`. Where the ends of documents are known, a window also has
    `position_ids`, which restart with each document, and `segment_ids`, which number the documents
    from 1.

    - Windows need no index. The start reads each file's header and about 1 MiB in all.
    - No window spans two files. A warning and the summary count the tokens that are left over.
    - `unit: document` finds the documents in one cached pass. With `eos` or `bos`, that reads every
      token.
    - It warns if `eos` or `bos` does not fit the first 262,144 tokens.
    - `check_dtype` notices a file size that does not divide, negative or huge ids, every second id
      being tiny, text and archives. It cannot notice floats, the other byte order, or too wide a
      type over a tiny vocabulary.
    - Megatron indexes of more than 2 million documents are searched for each window, and not
      loaded. From a bucket that takes a few requests for each window of a full shuffle, or for each
      block. Setting `eos` spares them.

    Args:
        path: A file, folder, glob or list of them, or Megatron's prefix. In a folder it takes
            `.bin` and `.npy`.
        root: The folder at which relative paths start.
        window: The tokens in a sample.
        stride: The tokens from one window's start to the next, by default the window. One less
            makes every token a target.
        dtype: The type of the ids in a file without a header. They are little-endian.
        eos: The id that ends each document. Megatron's files do not need it.
        bos: The id that begins each document, as in llm.c's files.
        unit: `document` makes each document a sample, for `loader.pack`.
        by_split: `true` takes only the files that have the split in their path, and `false` all.
        check_dtype: Refuses a file without a header whose first 2 KB do not look like ids of
            `dtype`.
    """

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
