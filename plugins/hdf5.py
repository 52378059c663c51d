"""HDF5 files: each dataset is a field, and its first axis is the sample.

The parts below: the source, what a file holds, the other files that it refers to, reading.
"""

import hashlib
import os
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from importlib.util import find_spec
from itertools import count
from typing import IO, Any, NamedTuple

import numpy as np

from pipelines import ConfigError, Context, DataError, Files, register

SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
FILES_KEPT_OPEN = 128


@register.source("hdf5")
def hdf5(context: Context, path: str | list[str], columns: list[str] | None = None) -> Any:
    """The rows of the datasets in HDF5 files, such as `images` and `meta/label`."""
    if find_spec("h5py") is None:
        raise ConfigError('The hdf5 source needs h5py.\npip install "batch-pipelines[hdf5]"')
    files = Files(context, path, SUFFIXES)
    named = list(dict.fromkeys(name.strip("/") for name in columns or ()))
    found, linked = [], {}
    for number, listed in enumerate(files.index(datasets, opened=True)):
        if None in listed:  # never cached, since the other files may have changed
            listed, linked[number] = _with_links(context, files.paths[number], named)
        found.append({each[0]: DatasetFacts(*each) for each in listed})
    chosen = named or list(found[0])
    counts = [
        _count_rows(files.locations, at, found, chosen, not named) for at in range(len(found))
    ]
    # The type of a dataset without rows is often a writer's guess.
    with_rows = {files.locations[at]: found[at] for at, rows in enumerate(counts) if rows}
    for name in chosen:
        _require_one_type(name, with_rows)
    _require_distinct_fields(files.locations[0], [found[0][name] for name in chosen])
    source = files.rows(counts, Hdf5Reader(Hdf5Files(files, chosen, linked)))
    if linked:  # caches go by the signature, and saved states by the fingerprint, which must stay
        versions = [source.signature(), *(each.signature() for each in linked.values())]
        source.signature = partial(str, hashlib.sha256(ascii(versions).encode()).hexdigest())
    return source


Hdf5 = hdf5  # for configs that name it as a `_target_`


class DatasetFacts(NamedTuple):
    name: str
    rows: int
    kind: str
    members: list[str]
    """Of a compound type."""
    labels: dict[str, int]
    """Of an enum."""
    fault: str
    """Why it cannot be read, if so."""


def _count_rows(
    paths: list[str],
    number: int,
    found: list[dict[str, DatasetFacts]],
    columns: list[str],
    complete: bool,
) -> int:
    path, own, first = paths[number], found[number], found[0]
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
    rows = {name: own[name].rows for name in columns}
    if len(set(rows.values())) != 1:
        counts = ", ".join(f"{name}: {count:,}" for name, count in rows.items()) or "none"
        raise DataError(
            f"{path} has no datasets of one length ({counts}).\n"
            "Choose those with a row for each sample with source.columns."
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


# What a file holds


class RefersToOthers(Exception):
    """HDF5 finds the other files that one refers to only from its local path."""


def datasets(file: IO[bytes]) -> list[DatasetFacts | None]:
    """Each dataset that has rows, or `[None]` for a file that refers to others."""
    import h5py

    try:
        with h5py.File(file) as root:
            return list(_walk(root, "", [root], alone=True))
    except RefersToOthers:
        return [None]


def _walk(group: Any, prefix: str, above: list[Any], alone: bool) -> Iterator[DatasetFacts]:
    """Unlike HDF5's own visit, it follows links to groups."""
    import h5py

    for key in sorted(group):
        name, link = prefix + key, group.get(key, getlink=True)
        is_external = isinstance(link, h5py.ExternalLink)
        if alone and is_external:
            raise RefersToOthers
        try:
            item = group[key]
        except (KeyError, OSError, RuntimeError) as error:
            if isinstance(link, h5py.HardLink):
                raise
            target = f"{link.path} in {link.filename}" if is_external else link.path
            fault = f"is a link to {target}, which cannot be opened: {error.args[-1]}"
            yield DatasetFacts(name, 0, "", [], {}, fault)
            continue
        if alone and item.id.fileno != group.id.fileno:  # a soft link through an external one
            raise RefersToOthers
        if isinstance(item, h5py.Group) and item not in above:
            yield from _walk(item, f"{name}/", [*above, item], alone)
        elif isinstance(item, h5py.Dataset):
            # First, since HDF5 may look for parts without end to find the shape.
            if alone and (item.is_virtual or item.external):
                raise RefersToOthers
            if item.shape:
                yield _facts_of(name, item)


def _facts_of(name: str, dataset: Any) -> DatasetFacts:
    import h5py

    try:
        dtype = dataset.dtype
        labels = h5py.check_enum_dtype(dtype.base) or {}
        return DatasetFacts(name, len(dataset), _kind(dtype), [*(dtype.names or ())], labels, "")
    except (TypeError, ValueError) as error:
        return DatasetFacts(name, len(dataset), "", [], {}, f"has a type that is not read: {error}")


def _kind(dtype: np.dtype[Any]) -> str:
    """Equal for the types that give the same values in a batch."""
    import h5py

    if h5py.check_string_dtype(dtype):
        return "text"
    if dtype.subdtype:
        return f"{_kind(dtype.base)} {list(dtype.shape)}"
    if dtype.names:
        return f"({', '.join(f'{name}: {_kind(dtype[name])}' for name in dtype.names)})"
    if (item := h5py.check_vlen_dtype(dtype)) is not None:
        if not item.isnative:
            raise TypeError("h5py swaps the bytes of variable-length rows in this byte order")
        return f"rows of {_kind(item)}"
    if h5py.check_ref_dtype(dtype):
        raise TypeError("references mean nothing outside their open file")
    if dtype.itemsize > {"f": 8, "c": 16}.get(dtype.kind, dtype.itemsize):
        raise TypeError(f"no tensor holds {dtype.name}")
    return str(dtype.newbyteorder("="))


# The other files that one refers to


def _open_by_path(path: str) -> Any:
    """A process can have a file open with only one kind of locking, so this tries the usual one
    first, which the user's own code is likely to ask for later."""
    import h5py

    for locking in (None, False):
        try:
            return h5py.File(path, locking=locking)
        except FileNotFoundError:
            raise
        except OSError:
            continue
    return h5py.File(path, locking=True)


@dataclass
class Targets:
    """Finds all that datasets get their values from. HDF5 would fill in for what is missing."""

    places: dict[tuple[str, str], None] = field(default_factory=dict)
    """Each file, with the dataset in it."""
    raw_bytes: dict[str, int] = field(default_factory=dict)
    """How long each file of external storage must be."""
    held: list[Any] = field(default_factory=list)
    """The parts of virtual datasets. While they are open, HDF5 cannot fail to find them."""

    def add(self, dataset: Any) -> None:
        place = os.path.abspath(dataset.file.filename), dataset.name
        if place in self.places:
            return
        self.places[place] = None
        if dataset.external:
            self._add_raw(dataset)
        for part in dataset.virtual_sources() if dataset.is_virtual else ():
            self._add_part(dataset, part)

    def _add_raw(self, dataset: Any) -> None:
        prefix = os.fsdecode(dataset.id.get_access_plist().get_efile_prefix())
        left = dataset.size * dataset.id.get_type().get_size()
        for name, offset, size in dataset.external:
            if used := min(size, left):
                path = os.path.abspath(os.path.join(prefix, name))
                self.places[path, ""] = None
                self.raw_bytes[path] = max(self.raw_bytes.get(path, 0), offset + used)
                left -= used

    def _add_part(self, dataset: Any, part: Any) -> None:
        names = part.file_name, part.dset_name
        is_series = any("%b" in name.replace("%%", "") for name in names)
        for block in count() if is_series else [0]:
            file_name, name = (
                "%".join(piece.replace("%b", str(block)) for piece in each.split("%%"))
                for each in names
            )
            source = _source_of(dataset, file_name, name)
            if source is None and block:  # a series ends at its first gap
                return
            if source is None:
                raise DataError(f'its part "{name}" in {file_name} is missing')
            if not _covers(source, part):
                raise DataError(f'its part "{name}" in {file_name} has only {source.shape}')
            self.held.append(source)
            self.add(source)


def _source_of(virtual: Any, file_name: str, name: str) -> Any:
    """Looks where HDF5 does, in the same order."""
    import h5py

    own = virtual.file.filename
    relative = os.path.basename(file_name) if os.path.isabs(file_name) else file_name
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").split(os.pathsep)
    prefixes.append(os.fsdecode(virtual.id.get_access_plist().get_virtual_prefix()))
    folders = [*filter(None, prefixes), os.path.dirname(own), ""]
    folders.append(os.path.dirname(os.path.realpath(own)))
    paths = [os.path.join(folder, relative) for folder in folders]
    if os.path.isabs(file_name):
        paths.insert(0, file_name)
    for path in [own] if file_name == "." else paths:
        with suppress(FileNotFoundError):
            # With the locking that HDF5 will use. The file closes with the dataset.
            access = virtual.file.id.get_access_plist()
            root = h5py.File(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, access))
            return source if isinstance(source := root.get(name), h5py.Dataset) else None
    return None


def _covers(source: Any, part: Any) -> bool:
    from h5py import h5s

    if part.src_space.get_select_type() == h5s.SEL_ALL:
        return _is_unlimited(part.vspace) or source.size >= part.vspace.get_select_npoints()
    if _is_unlimited(part.src_space) or not (bounds := part.src_space.get_select_bounds()):
        return True
    return len(bounds[1]) == source.ndim and bool(np.less(bounds[1], source.shape).all())


def _is_unlimited(space: Any) -> bool:
    from h5py import h5s

    if space.get_select_type() != h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
        return False
    _, _, counts, blocks = space.get_regular_hyperslab()
    return h5s.UNLIMITED in (*counts, *blocks)


def _targets_of(path: str, chosen: dict[str, Any]) -> Targets:
    targets = Targets()
    for name, dataset in chosen.items():
        try:
            targets.add(dataset)
        except (DataError, OSError) as error:
            raise DataError(
                f'{path}: "{name}" cannot be read, since {error}.\n'
                "Restore that file, or leave the dataset out with source.columns."
            ) from error
    return targets


class LinkedFiles(NamedTuple):
    """Where the chosen datasets of a file led when it was indexed."""

    places: list[tuple[str, str]]
    files: Files

    def require_unchanged(self) -> None:
        for number in range(len(self.files.locations)):
            self.files.require_unchanged(number)

    def signature(self) -> str:
        no_rows = self.files.rows([0] * len(self.files.locations), lambda *_: {})
        return f"{self.places} {no_rows.signature()}"


def _with_links(
    context: Context, path: str, named: list[str]
) -> tuple[list[DatasetFacts], LinkedFiles]:
    try:
        with _open_by_path(path) as root:
            found = list(_walk(root, "", [root], alone=False))
            names = [each.name for each in found if not each.fault]
            chosen = [name for name in named if name in names] if named else names
            targets = _targets_of(path, {name: root[name] for name in chosen})
            targets.held.clear()
    except (OSError, KeyError) as error:
        raise DataError(
            f"{path} cannot be read: {error}\nReplace the file, or give a path that leaves it out."
        ) from error
    paths = list(dict.fromkeys([path, *(file for file, _ in targets.places)]))
    try:
        files = Files(replace(context, progress=False), paths)
    except ConfigError as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"{path} keeps values elsewhere: {cause}\nRestore that file.") from None
    for number, raw in enumerate(paths):
        if needed := targets.raw_bytes.get(raw):
            with files.open(number) as file:
                if (size := file.seek(0, os.SEEK_END)) < needed:
                    raise DataError(
                        f"{path} keeps values in {raw}, which has {size:,} bytes and not "
                        f"{needed:,}.\nCopy that file again."
                    )
    return found, LinkedFiles(list(targets.places), files)


# Reading


@dataclass(eq=False)
class Hdf5Files:
    files: Files
    columns: list[str]
    linked: dict[int, LinkedFiles]
    """For each file that refers to others."""


class Hdf5Reader:
    def __init__(self, chosen: Hdf5Files) -> None:
        self.chosen = chosen
        weakref.finalize(self, _opened.cache_clear)

    def __reduce__(self) -> tuple[Any, ...]:
        return Hdf5Reader, (self.chosen,)

    def __call__(self, numbers: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
        parts: dict[str, list[np.ndarray]] = {}
        order, taken = np.empty(len(rows), np.int64), 0
        for number in np.unique(numbers).tolist():
            self.chosen.files.require_unchanged(number)
            if number in self.chosen.linked:
                self.chosen.linked[number].require_unchanged()
            # Held here, since another thread may drop it from the cache, which would close it.
            opened = _opened(self.chosen, number, os.getpid())
            inside = numbers == number
            wanted, places = np.unique(rows[inside], return_inverse=True)  # h5py takes rising rows
            order[inside], taken = taken + places, taken + len(wanted)
            runs = _runs_of(wanted)
            for name, dataset in opened.datasets.items():
                values = np.concatenate([dataset[run] for run in runs])
                if not values.dtype.names:
                    parts.setdefault(name, []).append(values)
                for member in values.dtype.names or ():
                    parts.setdefault(f"{name}.{member}", []).append(values[member])
        return {name: _joined(each, order) for name, each in parts.items()}

    def release_files(self) -> None:
        _opened.cache_clear()  # other readers just open theirs again


class OpenHdf5:
    """The chosen datasets of one file, which is closed when this goes or the program ends."""

    def __init__(self, chosen: Hdf5Files, number: int) -> None:
        import h5py

        linked, place = chosen.linked.get(number), chosen.files.locations[number]
        file = None if linked else chosen.files.open(number)
        root = h5py.File(file) if file else _open_by_path(chosen.files.paths[number])
        weakref.finalize(self, _close, root, file)
        self.datasets = {name: root[name] for name in chosen.columns}
        if linked:
            self.targets = _targets_of(place, self.datasets)
            if self.targets.places.keys() != set(linked.places):
                raise DataError(
                    f"{place} leads to other files than when it was indexed.\n"
                    "Build the loader again."
                )
        for name, dataset in self.datasets.items():
            if h5py.check_string_dtype(dataset.dtype):
                self.datasets[name] = dataset.asstr("utf-8")


@lru_cache(FILES_KEPT_OPEN)
def _opened(chosen: Hdf5Files, number: int, process: int) -> OpenHdf5:
    """Each process opens its own, since HDF5's handles do not survive a fork."""
    return OpenHdf5(chosen, number)


def _close(root: Any, file: IO[bytes] | None) -> None:
    root.close()
    if file:
        file.close()


def _runs_of(rows: np.ndarray) -> list[slice]:
    """HDF5 takes longer over a list of rows than over a slice for each run of them."""
    (gaps,) = (rows[1:] - rows[:-1] > 1).nonzero()
    starts, lasts = [rows.item(0), *rows[gaps + 1].tolist()], [*rows[gaps].tolist(), rows.item(-1)]
    return [slice(start, last + 1) for start, last in zip(starts, lasts, strict=True)]


def _joined(parts: list[np.ndarray], order: np.ndarray) -> Any:
    if len({part.shape[1:] for part in parts}) == 1:
        return np.concatenate(parts)[order]
    rows = [row for part in parts for row in part]
    return [rows[at] for at in order]
