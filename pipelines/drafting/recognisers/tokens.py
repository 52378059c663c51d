"""Files of token ids, as nanoGPT, llm.c, Megatron and OLMo write them."""

from contextlib import suppress

from pipelines.core.context import Context
from pipelines.core.errors import DataError
from pipelines.drafting.draft import Draft
from pipelines.drafting.file_choice import choose_files
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.kinds import stem_of
from pipelines.drafting.presets import from_preset
from pipelines.drafting.recognisers.array_headers import npy_facts
from pipelines.drafting.yaml_writing import inline
from pipelines.sources.tokens.layouts import TokenLayout, read_layouts
from pipelines.sources.tokens.megatron import MegatronIndexes
from pipelines.storage.file_set import FileSet

_USUAL_TYPES = (None, "uint16", "uint32", "int64")
_FEWEST_TOKENS = 2048


def holds_tokens(tree: FileTree, name: str) -> bool:
    """For an npy file. Labels are seldom saved as uint16 or uint32."""
    if not tree.store.read_range(tree.path(name), 0, 6).startswith(b"\x93NUMPY"):
        return tree.size(name) >= 2 * _FEWEST_TOKENS and _layout_of(tree, name) is not None
    shape, dtype = npy_facts(tree, name)
    return len(shape) == 1 and shape[0] >= _FEWEST_TOKENS and dtype.name in ("uint16", "uint32")


def draft_tokens(tree: FileTree, names: list[str]) -> Draft | None:
    if len(names) <= 12:  # a model's weights may lie beside them
        names = [name for name in names if _layout_of(tree, name)]
    if not names:
        return None
    choice = choose_files(tree, names, lambda name: ["input_ids"])
    layout = _layout_of(tree, choice.first)
    if layout is None:
        return None
    draft = from_preset("token_files")
    choice.write_into(draft)
    draft.reads(f"{stem_of(name)}.idx" for name in choice.files)
    draft.comments = [each for each in draft.comments if each.option != "source.dtype"]
    if layout.is_bare:
        draft.source["dtype"] = layout.dtype.name
        draft.doubt(
            "source.dtype",
            f"{inline(choice.first)} does not say what it holds. Its first bytes fit token ids of "
            "this type, and a wrong one gives wrong ids. Write the type that they were saved "
            "with, such as uint16 or uint32.",
        )
    else:
        del draft.source["dtype"]
    draft.doubt(
        "source.window",
        "Write your model's context length. Tokens after the last whole window of a file are "
        "not read. If these are no tokens, write source: {type: npy, path: PATH}.",
    )
    return draft


def _layout_of(tree: FileTree, name: str) -> TokenLayout | None:
    """As the file states it, or else with the first type against which nothing speaks."""
    files = FileSet(tree.store, [tree.path(name)])
    context = Context("train", tree.store.cache_dir, progress=False, _store=tree.store)
    has_index = tree.store.kind(tree.path(f"{stem_of(name)}.idx"))
    indexes = MegatronIndexes(files, context)
    for dtype in (None,) if has_index else _USUAL_TYPES:
        with suppress(DataError):
            return read_layouts(files, indexes, dtype, True, context)[0]
    return None
