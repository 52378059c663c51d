"""Reads a YOLO data set's data.yaml, and finds the pictures that it names."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

import yaml

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, listed
from pipelines.core.suffixes import IMAGE_SUFFIXES
from pipelines.core.urls import joined
from pipelines.sources.detection.stored_arrays import text_of
from pipelines.sources.split_names import is_split, spellings_of
from pipelines.storage import store_for
from pipelines.storage.listing import list_files, visible_entries
from pipelines.storage.store import Store

_LARGEST_FILE = 1 << 30
_MOST_CLASSES = 1_000_000
_NULLS = ("", "null", "~", "None")
_EXAMPLE = "{train: images/train, val: images/val, names: [cat, dog]}"


class DataYaml:
    """`root` takes the place of the file's own `path`."""

    def __init__(self, context: Context, path: str, root: str | None) -> None:
        self._context, self._store = context, store_for(context)
        self.file = _find(self._store, self._store.absolute(os.path.expanduser(path)))
        self._folder, self._keys = os.path.dirname(self.file), _read(self._store, self.file)
        self._root = root and self._store.absolute(os.path.expanduser(root))

    def classes(self) -> list[str]:
        names, count = self._keys.get("names"), str(self._keys.get("nc", ""))
        if names is None and count.isdecimal() and int(count) <= _MOST_CLASSES:
            return list(map(str, range(int(count))))
        if isinstance(names, dict) and names.keys() == set(map(str, range(len(names)))):
            names = [names[str(number)] for number in range(len(names))]
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise ConfigError(
                f"{self.file} has no `names` that number the classes from 0 without a gap.\nWrite "
                "them as names: [cat, dog], or list them in source.classes."
            )
        if count and count != str(len(names)):
            raise ConfigError(
                f"{self.file} says nc: {count}, but has {len(names)} names.\nCorrect one of them, "
                "or list the classes in source.classes."
            )
        return names

    def keypoint_values(self) -> int:
        """How many numbers follow the box on a line of a pose data set."""
        shape = self._keys.get("kpt_shape", ["0", "0"])
        if not (isinstance(shape, list) and [str(each).isdecimal() for each in shape] == [1, 1]):
            raise ConfigError(f"{self.file}: kpt_shape is {shape}.\nWrite it as [17, 3].")
        return int(shape[0]) * int(shape[1])

    def pictures(self) -> tuple[list[str], bool]:
        """Those of the split, and whether they are all that their folders hold."""
        places = [self._place_of(entry) for entry in self._entries()]
        are_lists = [place.lower().endswith(".txt") for place in places]
        paths = []
        for place, is_list in zip(places, are_lists, strict=True):
            paths += self._listed_in(place) if is_list else self._found_in(place)
        if len(set(paths)) < len(paths):
            raise DataError(
                f"{self.file} leads to {Counter(paths).most_common(1)[0][0]} twice, so its sample "
                "would repeat.\nName each image once."
            )
        return paths, not any(are_lists)

    def _entries(self) -> list[str]:
        split = self._context.split
        key = next((each for each in (split, *spellings_of(split)) if each in self._keys), None)
        if key is None:
            splits = [each for each in self._keys if is_split(each)]
            raise ConfigError(
                f'{self.file} has no folder for the split "{split}".\nSet split to one of its '
                f"keys: {listed(splits) or 'it needs train and val'}."
            )
        entries = self._keys[key] if isinstance(self._keys[key], list) else [self._keys[key]]
        if not entries or not all(isinstance(entry, str) and entry for entry in entries):
            raise ConfigError(
                f"{self.file}: {key} is {self._keys[key]}.\nGive it a folder, a txt file that "
                "lists images, or a list of them."
            )
        return [entry.replace("\\", "/") for entry in entries]

    def _tops(self) -> list[str]:
        """Where the entries may start. Ultralytics takes `path` from a folder of data sets."""
        if self._root:
            return [self._root]
        stated = os.path.expanduser(str(self._keys.get("path", "")).replace("\\", "/"))
        starts = self._folder, os.path.dirname(self._folder)
        return [joined(start, stated) for start in (starts if stated else starts[:1])]

    def _place_of(self, entry: str) -> str:
        tops, inner = self._tops(), entry.removeprefix("../")
        # Roboflow writes ../train/images for a folder beside data.yaml.
        spellings = (inner, entry) if "roboflow" in self._keys else (entry, inner)
        stated = [self._store.absolute(joined(top, s)) for top in tops for s in spellings]
        if found := list(dict.fromkeys(filter(self._store.kind, stated))):
            if len(found) > 1 and not self._root and "roboflow" not in self._keys:
                self._context.doubt(
                    f'"{entry}" in {self.file} is taken for {found[0]}, but {found[1]} is there '
                    "too.\nSay where it starts with source.root."
                )
            return found[0]
        for place in filter(self._store.kind, self._moved(inner)):
            stated_name = os.path.basename(tops[0].rstrip("/"))
            is_plain = stated_name == os.path.basename(self._folder) and not _is_absolute(entry)
            if not (self._root or is_plain):
                self._context.doubt(
                    f"{self.file} leads to {stated[0]}, which is not there, so {place} is read.\n"
                    f"Pass source.root={self._folder} if that is right."
                )
            return place
        raise ConfigError(
            f'"{entry}" in {self.file} matches no file: there is no {stated[0]}.\nCorrect it, or '
            "say where it starts with source.root."
        )

    def _moved(self, entry: str) -> Iterator[str]:
        """Where it would lie if the data set had been copied from another machine."""
        parts = entry.split("/")
        for start in range(1, len(parts) - 1) if _is_absolute(entry) else [0]:
            yield self._store.absolute(os.path.join(self._root or self._folder, *parts[start:]))

    def _found_in(self, folder: str) -> list[str]:
        option, progress = f"the split in {self.file}", self._context.progress
        return list_files(
            self._store, folder, IMAGE_SUFFIXES, option=option, progress=progress
        ).paths

    def _listed_in(self, file: str) -> list[str]:
        lines = (line.strip(" \t\r\x1a") for line in _text(self._store, file).splitlines())
        names = [line.replace("\\", "/") for line in lines if line]
        if not names:
            raise ConfigError(f"{file} holds no names of files.\nPut an image on each line.")
        for top in (os.path.dirname(file), *self._tops(), self._folder):
            if any(self._store.kind(joined(top, name)) for name in names[:16]):
                return [self._store.absolute(joined(top, name)) for name in names]
        raise DataError(
            f'{file}, line 1: there is no image "{names[0]}", nor any of the next.\nWrite paths '
            "that start at the folder of that file, or say where they start with source.root."
        )


def _is_absolute(entry: str) -> bool:
    return entry.startswith("/") or entry[1:3] == ":/"


def _find(store: Store, path: str) -> str:
    if store.kind(path) != "folder":
        return list_files(store, path, (), option="source.path", progress=False).paths[0]
    names = [entry.name for entry in visible_entries(store, path)]
    names = sorted(name for name in names if name.lower().endswith((".yaml", ".yml")))
    names = [name for name in names if name.lower() in ("data.yaml", "data.yml")] or names
    if len(names) > 1:
        raise ConfigError(f"{path} holds {listed(names)}.\nSet source.path to one of them.")
    if not names:
        above = (os.path.dirname(path), os.path.dirname(os.path.dirname(path)))
        found = next(filter(store.kind, (os.path.join(each, "data.yaml") for each in above)), None)
        fix = f"Set source.path={found}" if found else f"Write one there, such as {_EXAMPLE}."
        raise ConfigError(f"{path} holds no data.yaml.\n{fix}")
    return os.path.join(path, names[0])


def _text(store: Store, path: str) -> str:
    return text_of(path, next(store.read_files([path], _LARGEST_FILE)))


def _read(store: Store, file: str) -> dict[str, Any]:
    """All as text, so that a class may be called `no` or `007`."""
    try:
        keys = yaml.load(_text(store, file), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise ConfigError(f"{file} is no YAML: {cause}\nWrite it as {_EXAMPLE}.") from None
    if not isinstance(keys, dict):
        raise ConfigError(f"{file} holds no keys.\nWrite it as {_EXAMPLE}.")
    return {key: value for key, value in keys.items() if value not in _NULLS}
