"""Files that hold several named arrays: npz and HDF5."""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial

from pipelines.core.errors import DataError, listed
from pipelines.drafting.draft import Draft, new_draft
from pipelines.drafting.file_choice import choose_files
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.names import for_any_split, in_order, split_of, split_word, words_of
from pipelines.drafting.recognisers.array_headers import ArrayFacts, hdf5_facts, npz_facts
from pipelines.drafting.recognisers.npy import doubt_pickles
from pipelines.drafting.yaml_writing import inline

_FEWEST_SAMPLE_FILES = 8


def draft_npz(tree: FileTree, names: list[str]) -> Draft:
    draft = new_draft("NumPy arrays in npz files", "npy")
    arrays = _fill(draft, tree, names, npz_facts, "members")
    doubt_pickles(draft, arrays)
    return draft


def draft_hdf5(tree: FileTree, names: list[str]) -> Draft:
    draft = new_draft("Arrays in HDF5 files", "hdf5")
    _fill(draft, tree, names, hdf5_facts, "columns")
    return draft


def _fill(
    draft: Draft,
    tree: FileTree,
    names: list[str],
    read_facts: Callable[[FileTree, str], dict[str, ArrayFacts]],
    option: str,
) -> dict[str, ArrayFacts]:
    """Gives the arrays that are read. `option` is the one that chooses them."""
    facts_of = cache(partial(read_facts, tree))
    choice = choose_files(tree, names, lambda name: map(for_any_split, facts_of(name)))
    choice.write_into(draft)
    arrays = facts_of(choice.first)
    if not any(each.shape for each in arrays.values()):
        raise DataError(f"{tree.path(choice.first)} holds no array.\nGive a file that does.")
    described = (f"{inline(name)} ({facts})" for name, facts in arrays.items())
    draft.explain("source", f"{inline(choice.first)} holds {listed(described, 12)}")

    splits = in_order(map(split_word, arrays))
    are_splits = len(set(map(split_of, splits))) > 1 or bool(splits and choice.splits)
    own = {n: each for n, each in arrays.items() if not are_splits or split_word(n) == splits[0]}
    rows = Counter(each.shape[0] for each in own.values() if each.shape)
    is_sample = len(choice.files) >= _FEWEST_SAMPLE_FILES and (
        len(rows) > 1 or not all(each.shape for each in own.values())
    )
    if is_sample:
        draft.source["unit"] = "file"
        draft.doubt(
            "source.unit",
            "Each file is one sample, since its arrays differ in their rows. If sizes differ "
            "between files, add a crop or pad. For a sample in each row, write unit: row, and "
            f"choose arrays with {option}.",
        )
    else:
        usual = max(rows, key=lambda count: (rows[count], count))
        own = {name: each for name, each in own.items() if each.shape[:1] == (usual,)}
        draft.doubt(
            "source",
            "Each row, along the first axis, is one sample. If each file is one, add unit: file. "
            "For a time series, add window: 96.",
        )
    if are_splits:
        general = [for_any_split(name) for name in own]
        draft.source[option] = {name: _without_split(name) for name in general}
        draft.splits = draft.splits or splits
    elif len(own) < len(arrays):
        draft.source[option] = list(own)
    read = {for_any_split(name) if are_splits else name for name in own}
    if others := [n for n in arrays if (for_any_split(n) if are_splits else n) not in read]:
        draft.doubt(
            f"source.{option}",
            f"Not read: {listed(map(inline, others))}. Arrays that are read together need the "
            "same number of rows, and the same split.",
        )
    return own


def _without_split(name: str) -> str:
    return "_".join(words_of(name)) or "data"
