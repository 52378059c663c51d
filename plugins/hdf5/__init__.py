"""HDF5 files: each dataset is a field, and its first axis is the sample."""

import hashlib
from collections import Counter
from functools import partial
from importlib.util import find_spec
from typing import Any, Literal

from pipelines import ConfigError, Context, DataError, Files, field_names, register

from .contents import DatasetFacts, datasets
from .doubts import columns_of_one_split, numbered_like_samples
from .links import with_links
from .raw_rows import raw_datasets
from .reader import Hdf5Files, Hdf5Reader

SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
LONG_SAMPLE_BYTES = 32 * 1024


@register.source("hdf5")
def hdf5(
    context: Context,
    path: str | list[str],
    columns: list[str] | dict[str, str | None] | None = None,
    window: int | None = None,
    stride: int | None = None,
    by_split: bool | None = None,
    unit: Literal["row", "file"] = "row",
) -> Any:
    """Rows of the datasets in HDF5 files. Needs the extra `hdf5`.

    ```yaml
    source: {type: hdf5, path: cells.h5, columns: {"${split}/x": image, "${split}/y": label}}
    ```

    Each dataset is a field, named by its path in the file, and its first axis is the sample.

    - Numbers, booleans and variable-length rows keep their type. Strings are read as UTF-8. An enum
      gives its number, so all files must number it alike.
    - A compound type gives a field `name.member` for each member. A string in it stays bytes, and a
      compound a tuple.
    - Links, virtual datasets and external storage are followed. If the parts are HDF5 files in the
      same folder, name only the file that joins them, or their rows come twice.
    - References, big-endian variable-length rows, a dangling link and a missing or short part are
      errors, unless `columns` leaves them out.
    - A file that refers to others is indexed at every start. A change to any part renews the caches
      and stops a running loader, but a checkpoint knows only the files that `path` names.
    - Your own code may have the files open for reading too. `loader.close()` closes them, and a
      later read opens them again.

    Uncompressed numbers are read in place, as npy rows are, which is many times as fast as h5py.
    That needs local files that refer to no others, no filter, one byte order, and at most 4 million
    chunks, all written. Beyond the first axis, all files need the same chunk shape and no room to
    grow. Everything else goes through h5py, which decompresses a whole chunk for each row. For
    large chunks, set `loader.shuffle_block`.

    Args:
        path: A file, folder, glob or list of them. In a folder it takes `.h5`, `.hdf5`, `.hdf` and
            `.he5`.
        columns: The datasets to read, which need equally many rows. `{old: new}` renames them too.
            Without it, it reads all, and warns of several splits or many numbered datasets.
        unit: `file` makes each file one sample, such as a volume with its mask.
        window: Makes each sample this many consecutive rows. See docs/reference/subsets.md#windows.
        stride: The rows from one window's start to the next, by default the window.
        by_split: `true` takes only the files that have the split in their path, and `false` all.
    """
    if unit == "file" and (window or stride):
        raise ConfigError(
            "source.unit=file makes each file a sample, and source.window each run of rows.\n"
            "Keep one of them."
        )
    if find_spec("h5py") is None:
        raise ConfigError('The hdf5 source needs h5py.\npip install "batch-pipelines[hdf5]"')
    files = Files(context, path, SUFFIXES, by_split=by_split)
    renamed = _new_names(columns or [], context.split)
    named = list(renamed)
    found, linked = [], {}
    for number, listed in enumerate(files.index(datasets, opened=True)):
        if None in listed and "://" in files.locations[number]:
            raise DataError(
                f"{files.locations[number]} refers to other files, which HDF5 finds only on a "
                "disk.\nCopy the files to one, or give source.path those that hold the data."
            )
        if None in listed:  # never cached, since the other files may have changed
            listed, linked[number] = with_links(context, files.paths[number], named, unit == "file")
        facts = (DatasetFacts(*each) for each in listed)
        found.append({each.name: each for each in facts if each.axes or unit == "file"})
    chosen = named or list(found[0])
    counts = []
    for number, place in enumerate(files.locations):
        _require_datasets(place, number, found, chosen, not named)
        counts.append(1 if unit == "file" else _count_rows(place, found[number], chosen))
    # The type of a dataset without rows is often a writer's guess.
    with_rows = {files.locations[at]: found[at] for at, rows in enumerate(counts) if rows}
    for name in chosen:
        _require_one_type(name, with_rows)
    fields = renamed or {name: name for name in chosen}
    as_fields = [found[0][old]._replace(name=new) for old, new in fields.items()]
    _require_distinct_fields(files.locations[0], as_fields)
    if not named:
        _doubt_fields(context, files.locations[0], as_fields)
    axes = (3, 4) if unit == "file" else (4, 5)
    defers = context.reads_patches and not window
    volumes = {n for n in chosen if defers and found[0][n].axes in axes and not found[0][n].members}
    # Finding every chunk of a remote file would take many requests.
    is_plain = unit == "row" and not (linked or files.is_remote)
    raw = raw_datasets(files, found, [n for n in chosen if n not in volumes]) if is_plain else {}
    reader = Hdf5Reader(Hdf5Files(files, fields, linked, unit == "file", volumes, raw))
    source = files.rows(counts, reader, window=window, stride=stride)
    if raw.keys() == fields.keys():
        sample_bytes = sum(each.row_bytes for each in raw.values()) * (window or 1)
        source.work = "light" if sample_bytes < LONG_SAMPLE_BYTES else "native"
        source.fixed_sample_bytes, source.gives_new_values = sample_bytes, True
    if linked:  # caches go by the signature, and saved states by the fingerprint, which must stay
        versions = [source.signature(), *(each.signature() for each in linked.values())]
        source.signature = partial(str, hashlib.sha256(ascii(versions).encode()).hexdigest())
    return source


Hdf5 = hdf5  # for configs that name it as a `_target_`


def _new_names(columns: list[str] | dict[str, str | None], split: str) -> dict[str, str]:
    given = dict.fromkeys(columns) if isinstance(columns, list) else columns
    # A config's keys are not interpolated.
    stored = {old.replace("${split}", split).strip("/"): new for old, new in given.items()}
    return field_names(stored)


def _doubt_fields(context: Context, path: str, datasets: list[DatasetFacts]) -> None:
    if choice := columns_of_one_split([each.name for each in datasets]):
        context.doubt(
            f"{path} has datasets of several splits, and each sample takes a row of all.\n"
            f"To take one split, write {choice}."
        )
    elif numbered := numbered_like_samples(datasets):
        context.doubt(
            f"{path} has {len(numbered):,} numbered datasets such as {numbered[0]}. They are read "
            "as fields, and each sample takes a row of all.\nIf so, list them in source.columns. "
            "If each is a sample, stack them into one dataset, or read them in a Dataset."
        )


def _require_datasets(
    path: str,
    number: int,
    found: list[dict[str, DatasetFacts]],
    columns: list[str],
    complete: bool,
) -> None:
    own, first = found[number], found[0]
    for name, facts in own.items():
        # A dangling link may have led to a group.
        if facts.fault and (complete or any(f"{each}/".startswith(f"{name}/") for each in columns)):
            raise DataError(
                f'{path}: "{name}" {facts.fault}.\nMend that, or leave it out with source.columns.'
            )
    if not own.keys() >= set(columns) or (complete and own.keys() != first.keys()):
        error = DataError if number else ConfigError
        raise error(
            f"{path} has the datasets {', '.join(own)}, and not {', '.join(columns)}.\n"
            "Set source.columns to those that all files have."
        )


def _count_rows(path: str, own: dict[str, DatasetFacts], columns: list[str]) -> int:
    rows = {name: own[name].rows for name in columns}
    if len(set(rows.values())) != 1:
        counts = ", ".join(f"{name}: {rows[name]:,}" for name in columns[:20]) or "none"
        choice = columns_of_one_split(columns) or "source.columns"
        raise DataError(
            f"{path} has no datasets of one length ({counts}).\n"
            f"Choose those with a row for each sample with {choice}, or pass source.unit=file "
            "if each file is one sample."
        )
    return rows[columns[0]]


def _require_one_type(name: str, found: dict[str, dict[str, DatasetFacts]]) -> None:
    first, numbers, labels = next(iter(found), ""), dict[str, int](), dict[int, str]()
    for path, own in found.items():
        if own[name].kind != found[first][name].kind:
            raise DataError(
                f'{path} holds {own[name].kind} in "{name}", but {first} holds '
                f"{found[first][name].kind}.\nSave all the files with one type."
            )
        for label, number in own[name].labels.items():
            earlier = labels.setdefault(number, label), numbers.setdefault(label, number)
            if earlier != (label, number):
                raise DataError(
                    f'{path} has {label} = {number} in the enum "{name}", which an earlier file '
                    "numbers otherwise.\nSave all the files with one type."
                )


def _require_distinct_fields(path: str, chosen: list[DatasetFacts]) -> None:
    fields = Counter(each.name for each in chosen if not each.members)
    fields.update(f"{each.name}.{member}" for each in chosen for member in each.members)
    if twice := [name for name, times in fields.items() if times > 1]:
        raise DataError(
            f'{path} has both a dataset and a member of a compound type called "{twice[0]}".\n'
            "Choose one of them with source.columns."
        )
