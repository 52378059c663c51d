"""Turns a file, a folder, a glob or a list of them into files in natural order."""

import fnmatch
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from pipelines.core.errors import ConfigError, DataError, listed, suggest
from pipelines.core.progress import Bar, bar

_NUMBER = re.compile(r"0*([0-9]+)")
_WILDCARD = re.compile(r"(\*+|\?|\[!?+.[^\]]*\])")
_IGNORED_FOLDERS = ("__MACOSX", "__pycache__")


@dataclass
class Listing:
    paths: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    """For each file, the part of its path that the wildcards matched."""
    passed_over: int = 0
    """Files in the given folders that are of another kind."""


def list_files(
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
    listing = Listing()
    with bar(f"Listing {label}", unit="files", shown=progress) as counter:
        for pattern in patterns:
            path = absolute(os.path.join(root or "", os.path.expanduser(pattern)))
            before = len(listing.paths)
            _add(listing, path, suffixes, counter)
            if len(listing.paths) == before:
                counter.leave = False
                options = f"source.root or {option}" if root else option
                raise ConfigError(_explain_no_match(path, suffixes, options))
    if len(patterns) > 1 and len(set(listing.paths)) < len(listing.paths):
        twice = Counter(listing.paths).most_common(1)[0][0]
        raise ConfigError(
            f"{option} names {twice} twice, so its samples would repeat.\n"
            "Make the paths in the list distinct."
        )
    return listing


def absolute(path: str) -> str:
    path = os.path.expanduser(path)
    # Removing ".." as text would be wrong behind a symbolic link.
    head, up, tail = path.rpartition(".." + os.sep)
    if up and os.path.isdir(head + up) and (not head or head.endswith(os.sep)):
        path = os.path.join(os.path.realpath(head + up), tail)
    return os.path.abspath(path)


def fixed_folder(patterns: str | list[str]) -> str:
    """The deepest folder that holds all that the patterns can match."""
    patterns = [patterns] if isinstance(patterns, str) else patterns
    return os.path.commonpath([_split_at_missing(absolute(pattern))[0] for pattern in patterns])


def natural_key(name: str) -> tuple[str, str]:
    """Sorts 2 before 10, and a folder's files together."""
    return _NUMBER.sub(_by_length, name.replace(os.sep, "\0")), name


def _by_length(number: re.Match[str]) -> str:
    return f"0{len(number[1]):03}{number[1]}"


def subfolders(folder: str) -> list[str]:
    return sorted((entry.name for entry in _entries(folder) if entry.is_dir()), key=natural_key)


def own_subfolders(folder: str) -> list[str]:
    """Those that a listing of the folder enters."""
    return [
        name for name in subfolders(folder) if not _leads_back(os.path.join(folder, name), folder)
    ]


def _leads_back(path: str, top: str) -> bool:
    """Whether a link points above `top`, or to a folder that is found under it anyway."""
    if not os.path.islink(path):
        return False
    steps = os.path.relpath(os.path.realpath(path), os.path.realpath(top)).split(os.sep)
    return set(steps) <= {".", ".."} or not any(step.startswith(".") for step in steps)


def _add(listing: Listing, path: str, suffixes: tuple[str, ...], counter: Bar) -> None:
    if os.path.exists(path) and not os.path.isdir(path):
        listing.paths.append(path)
        listing.names.append("")
        counter.update()
        return
    base, parts = _split_at_missing(path)
    if parts and not any(map(_WILDCARD.search, parts)):
        return
    deep = parts.index("**") if "**" in parts else len(parts)
    folder_rules = [re.compile(_translate(part), re.DOTALL) for part in parts[:deep]]
    whole_rule = re.compile(_translate_path(parts), re.DOTALL)
    found = {}
    for relative in _walk(base, "", folder_rules, deep < len(parts) or not parts, (), counter):
        if match := whole_rule.fullmatch(relative) if parts else None:
            found[relative] = " ".join(filter(None, match.groups()))
        elif not parts and relative.lower().endswith(suffixes):
            found[relative] = relative.rpartition(".")[0]
        elif not parts:
            listing.passed_over += 1
    prefix = os.path.join(base, "")
    for relative in sorted(found, key=natural_key):
        listing.paths.append(prefix + relative)
        listing.names.append(found[relative])


def _split_at_missing(path: str) -> tuple[str, list[str]]:
    """The deepest folder that exists as written, so "run[1]" is a name, and the parts after it."""
    parts: list[str] = []
    while not os.path.isdir(path):
        path, part = os.path.split(path)
        parts.insert(0, part)
    return path, parts


def _translate_path(parts: list[str]) -> str:
    folders = ["((?:[^/]+/)*)" if part == "**" else _translate(part) + "/" for part in parts[:-1]]
    return "".join(folders) + ("(.+)" if parts[-1:] in ([], ["**"]) else _translate(parts[-1]))


def _translate(part: str) -> str:
    """A regular expression for one part of a glob, with a group for each wildcard."""
    pieces = _WILDCARD.split(part)
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = map(_translate_wildcard, pieces[1::2])
    return "".join(pieces)


def _translate_wildcard(wildcard: str) -> str:
    if wildcard.startswith("*"):
        return "([^/]*)"
    return f"((?!/){fnmatch.translate(wildcard)[:-2]})"  # without its end-of-text anchor


def _walk(
    folder: str,
    prefix: str,
    rules: list[re.Pattern[str]],
    recursive: bool,
    above: tuple[tuple[int, int], ...],
    counter: Bar,
) -> Iterator[str]:
    """Relative paths of files, entering only the folders that the rules allow."""
    status = os.stat(folder)
    identity = (status.st_dev, status.st_ino)
    if identity in above:  # a link back to a folder above
        return
    top, uncounted = folder.removesuffix(prefix[:-1]), 0
    for entry in _entries(folder):
        if not entry.is_dir():
            yield prefix + entry.name
            uncounted += 1
            if uncounted == 256:
                counter.update(uncounted)
                uncounted = 0
        elif (recursive or len(rules) > 1) and (not rules or rules[0].fullmatch(entry.name)):
            if not rules and entry.is_symlink() and _leads_back(entry.path, top):
                continue
            inner = prefix + entry.name + os.sep
            yield from _walk(entry.path, inner, rules[1:], recursive, (*above, identity), counter)
    counter.update(uncounted)


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name[0] != "." and entry.name not in _IGNORED_FOLDERS:
                    yield entry
    except OSError as error:
        raise DataError(
            f"{folder} cannot be listed: {error.strerror}.\n"
            "Make the folder readable, or give a path that leaves it out."
        ) from None


def _explain_no_match(path: str, suffixes: tuple[str, ...], option: str) -> str:
    base, parts = _split_at_missing(path)
    fix = f"Set {option} to a file, a folder or a glob that exists."
    if not parts:
        return f"{path} holds no {listed(suffixes, 6)} files.\n{fix}"
    there = sorted((entry.name for entry in _entries(base)), key=natural_key)
    if _WILDCARD.search(parts[0]) or not there:
        hint = f"{base} holds {listed(there, 5) or 'nothing'}."
    else:
        hint = suggest(parts[0], there, most=5)
        hint = f'{base} has no "{parts[0]}". {hint}'
    return f"{path} matches no file.\n{hint}\n{fix}"
