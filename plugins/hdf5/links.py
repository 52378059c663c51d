"""The other files that one refers to: external links and storage, and virtual datasets."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from pipelines import ConfigError, Context, DataError, Files

from .contents import DatasetFacts, walk


def open_by_path(path: str) -> Any:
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


def targets_of(path: str, chosen: dict[str, Any]) -> Targets:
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


def with_links(
    context: Context, path: str, named: list[str], with_scalars: bool
) -> tuple[list[DatasetFacts], LinkedFiles]:
    try:
        with open_by_path(path) as root:
            found = list(walk(root, "", [root], alone=False))
            names = [each.name for each in found if not each.fault and (each.axes or with_scalars)]
            chosen = [name for name in named if name in names] if named else names
            targets = targets_of(path, {name: root[name] for name in chosen})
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
