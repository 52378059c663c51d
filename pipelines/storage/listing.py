"""Turns a file, a folder, a glob or a list of them into files in natural order."""

import os
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import PurePath

from pipelines.core.errors import ConfigError, DataError, listed, suggest
from pipelines.core.progress import Bar, bar
from pipelines.core.urls import is_url, joined
from pipelines.storage.braces import has_braces, members_of
from pipelines.storage.globs import has_wildcard, name_pattern, path_pattern
from pipelines.storage.store import Entry, Store

_NUMBER = re.compile(r"0*([0-9]+)")
_IGNORED_FOLDERS = ("__MACOSX", "__pycache__")
_FILES_BETWEEN_UPDATES = 256
_OTHER_KINDS_KEPT = 1000


@dataclass
class Listing:
    paths: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    """For each file, the part of its path that the wildcards matched."""
    passed_over: int = 0
    """Files in the given folders that are of another kind."""
    searches: list[tuple[str, range]] = field(default_factory=list)
    """For each folder or glob: where the search began, and the numbers of the files it found."""
    folders: list[tuple[str, range]] = field(default_factory=list)
    """The searches that went by suffix."""
    other_kinds: list[str] = field(default_factory=list)
    """The first of the files passed over."""


def list_files(
    store: Store,
    patterns: str | list[str],
    suffixes: tuple[str, ...],
    *,
    option: str,
    progress: bool,
    root: str | None = None,
    label: str = "files",
) -> Listing:
    """The files that `patterns` name. Of a folder, those at any depth with one of `suffixes`."""
    patterns = [patterns] if isinstance(patterns, str) else patterns
    if not patterns or not all(patterns):
        raise ConfigError(f"{option} is empty.\nGive a file, a folder or a glob.")
    listing, may_repeat = Listing(), len(patterns) > 1
    options = f"source.root or {option}" if root else option
    with bar(f"Listing {label}", unit="files", shown=progress) as counter:
        paths = [store.absolute(joined(root, pattern)) for pattern in patterns]
        store.look_up(paths if may_repeat else ())
        for pattern, path in zip(patterns, paths, strict=True):
            # Braces are first taken as part of a name.
            if _add(listing, store, [path], suffixes, counter):
                continue
            may_repeat = True
            if missing := _add_members(listing, store, path, suffixes, counter, option):
                counter.leave = False
                among = "" if missing == path else f"{pattern} is incomplete: "
                raise ConfigError(among + _explain_no_match(store, missing, suffixes, options))
    if may_repeat and len(set(listing.paths)) < len(listing.paths):
        twice = Counter(listing.paths).most_common(1)[0][0]
        raise ConfigError(
            f"{option} names {twice} twice, so its samples would repeat.\n"
            "Make the paths in the list distinct."
        )
    return listing


def fixed_folder(store: Store, patterns: str | list[str]) -> str:
    """The deepest folder that holds all that the patterns can match."""
    patterns = [patterns] if isinstance(patterns, str) else patterns
    folders = [_split_at_missing(store, store.absolute(pattern))[0] for pattern in patterns]
    if any(map(is_url, folders)):
        levels = zip(*(folder.split("/") for folder in folders), strict=False)
        return "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))
    return os.path.commonpath(folders)


def natural_key(name: str) -> tuple[str, str]:
    """Sorts 2 before 10, and a folder's files together. Every system gives the same order."""
    return _NUMBER.sub(_by_length, name.replace("/", "\0")), name


def _by_length(number: re.Match[str]) -> str:
    return f"0{len(number[1]):03}{number[1]}"


def visible_entries(store: Store, folder: str, starting: str = "") -> Iterator[Entry]:
    for entry in store.list(folder, starting):
        if entry.name[0] != "." and entry.name not in _IGNORED_FOLDERS:
            yield entry


def subfolders(store: Store, folder: str) -> list[str]:
    names = (entry.name for entry in visible_entries(store, folder) if entry.is_dir())
    return sorted(names, key=natural_key)


def own_subfolders(store: Store, folder: str) -> list[str]:
    """Those that a listing of the folder enters."""
    names = (
        entry.name
        for entry in visible_entries(store, folder)
        if entry.is_dir() and not _leads_back(store, folder, entry, folder)
    )
    return sorted(names, key=natural_key)


def _leads_back(store: Store, folder: str, entry: Entry, top: str) -> bool:
    """Whether a link points above `top`, or to a folder that is found under it anyway."""
    if not entry.is_symlink():
        return False
    target = PurePath(store.real_path(os.path.join(folder, entry.name)))
    real_top = PurePath(store.real_path(top))
    if target.is_relative_to(real_top):
        return not any(part.startswith(".") for part in target.relative_to(real_top).parts)
    return real_top.is_relative_to(target)


def _add_members(
    listing: Listing, store: Store, path: str, suffixes: tuple[str, ...], counter: Bar, option: str
) -> str | None:
    """Adds what the braces of `path` stand for. Returns a path that matches no file, if any."""
    base, parts = _split_at_missing(store, path)
    if not has_braces(rest := "/".join(parts)):
        return path
    if is_url(base) and not has_wildcard(rest):
        store.look_up(f"{base}/{member.spellings[0]}" for member in members_of(rest, option))
    for member in members_of(rest, option):
        spellings = [store.absolute(os.path.join(base, each)) for each in member.spellings]
        before = len(listing.paths)
        if not _add(listing, store, spellings, suffixes, counter):
            return spellings[0]
        names = listing.names[before:]
        listing.names[before:] = [" ".join(filter(None, (member.name, own))) for own in names]
    return None


def _add(
    listing: Listing, store: Store, spellings: list[str], suffixes: tuple[str, ...], counter: Bar
) -> bool:
    """Whether it found any file. Several spellings are globs that start in one folder."""
    if store.kind(spellings[0]) == "file":
        listing.paths.append(spellings[0])
        listing.names.append("")
        counter.update()
        return True
    names = {}
    for path in spellings:
        base, parts = _split_at_missing(store, path)
        if not parts:
            names = _of_kind(listing, _Walk(store, base, ["**"], counter), base, suffixes)
        elif any(map(has_wildcard, parts)) and store.kind(base) == "folder":
            pattern = path_pattern(parts)
            for relative in _Walk(store, base, parts, counter):
                if match := pattern.fullmatch(relative):
                    names[relative] = " ".join(filter(None, match.groups()))
    prefix, ordered = os.path.join(base, ""), sorted(names, key=natural_key)
    search = prefix, range(len(listing.paths), len(listing.paths) + len(ordered))
    listing.searches.append(search)
    if ordered and not parts and "" not in suffixes:
        listing.folders.append(search)
    listing.paths += [prefix + relative.replace("/", os.sep) for relative in ordered]
    listing.names += [names[relative] for relative in ordered]
    return bool(ordered)


def _of_kind(
    listing: Listing, relatives: Iterable[str], folder: str, suffixes: tuple[str, ...]
) -> dict[str, str]:
    """The name of each file that has one of the suffixes. `listing` notes the others."""
    names = {}
    for relative in relatives:
        if relative.lower().endswith(suffixes):
            names[relative] = relative.rpartition(".")[0]
            continue
        listing.passed_over += 1
        if listing.passed_over <= _OTHER_KINDS_KEPT:
            listing.other_kinds.append(os.path.join(folder, relative.replace("/", os.sep)))
    return names


def _split_at_missing(store: Store, path: str) -> tuple[str, list[str]]:
    """The deepest folder that exists as written, so "run[1]" is a name, and the parts after it."""
    parts: list[str] = []
    while store.kind(path) != "folder":
        path, part = path.rpartition("/")[::2] if is_url(path) else os.path.split(path)
        if not part:  # a drive that does not exist
            return path, parts or [path]
        parts.insert(0, part)
    return path, parts


class _Walk:
    """The files under `top`, joined by "/". It enters only the folders that a glob can match."""

    def __init__(self, store: Store, top: str, parts: list[str], counter: Bar) -> None:
        self._store, self._top, self._counter = store, top, counter
        self._recursive = "**" in parts
        fixed = parts[: parts.index("**")] if self._recursive else parts[:-1]
        self._folder_patterns = [name_pattern(part) for part in fixed]
        self._starting = "" if self._recursive else re.split(r"[*?\[]", parts[-1])[0]
        """What the names of the files start with."""

    def __iter__(self) -> Iterator[str]:
        if self._folder_patterns or not self._starting:
            self._store.list_below(self._top, self._folder_patterns, self._recursive)
        return self._files_in(self._top, "", ())

    def _files_in(self, folder: str, prefix: str, above: tuple[Hashable, ...]) -> Iterator[str]:
        identity = self._store.folder_id(folder)
        if identity in above:  # a link back to a folder above
            return
        uncounted, starting = 0, "" if self._folder_patterns else self._starting
        for entry in visible_entries(self._store, folder, starting):
            if not entry.is_dir():
                yield prefix + entry.name
                uncounted += 1
                if uncounted == _FILES_BETWEEN_UPDATES:
                    self._counter.update(uncounted)
                    uncounted = 0
            elif self._enters(folder, entry, depth=len(above)):
                inner = os.path.join(folder, entry.name)
                yield from self._files_in(inner, f"{prefix}{entry.name}/", (*above, identity))
        self._counter.update(uncounted)

    def _enters(self, folder: str, entry: Entry, depth: int) -> bool:
        if depth < len(self._folder_patterns):
            return bool(self._folder_patterns[depth].fullmatch(entry.name))
        return self._recursive and not _leads_back(self._store, folder, entry, self._top)


def _explain_no_match(store: Store, path: str, suffixes: tuple[str, ...], option: str) -> str:
    base, parts = _split_at_missing(store, path)
    fix = f"Set {option} to a file, a folder or a glob that exists."
    if parts and re.fullmatch(r"[a-z][a-z0-9]+:", parts[0]):  # as pathlib leaves a URL
        return f"{path} matches no file.\nIf it is a URL, write {parts[0]}//{'/'.join(parts[1:])}."
    if not parts:
        return f"{path} holds no {listed(suffixes, 6)} files.\n{fix}"
    if store.kind(base) is None:
        return f"{path} matches no file.\n{base} does not exist.\n{fix}"
    try:
        there = sorted((entry.name for entry in visible_entries(store, base)), key=natural_key)
    except DataError as error:
        if not is_url(base):
            raise
        return f"{path} matches no file.\n{error}"
    if has_wildcard(parts[0]) or not there:
        hint = f"{base} holds {listed(there, 5) or 'nothing'}."
    else:
        hint = f'{base} has no "{parts[0]}". {suggest(parts[0], there, most=5)}'
    return f"{path} matches no file.\n{hint}\n{fix}"
