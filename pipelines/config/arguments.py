"""Sorts command-line arguments into a config file, config folders, overrides and flags."""

import argparse
import difflib
import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import NamedTuple, NoReturn

from pipelines.config.overrides import refuse_excess, spell_value
from pipelines.config.search import GROUPS, YAML_SUFFIXES, Search
from pipelines.config.settings import Settings
from pipelines.core.errors import ConfigError

_OVERRIDE = re.compile(r"(\+{0,2}|~)([\w./@$-]+)(?:=(.*))?", re.DOTALL)


_OWN_KEYS = {"dataset", *(each.name for each in fields(Settings))}


class Application(NamedTuple):
    """Another program's config, of which one node is ours."""

    file: str
    folders: tuple[str, ...]
    node: str
    overrides: list[str]


@dataclass(frozen=True)
class Invocation:
    search: Search
    overrides: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    """Those for Hydra's own command line."""
    application: Application | None = None


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(
            f"{message[0].upper()}{message[1:]}.\n"
            "Write options as KEY=VALUE, as in loader.batch_size=8. See --help."
        )


def parse_arguments(
    arguments: Iterable[str | os.PathLike[str]], file: str | os.PathLike[str] | None = None
) -> Invocation:
    """`file` is the config file, whatever it is called."""
    words = list(arguments)
    if not all(isinstance(word, str | os.PathLike) for word in words):
        raise ConfigError(
            'Overrides are strings, as in load("dataset=en_hi", "loader.workers=8").\n'
            "A dict or a DictConfig goes first in build, and an object goes as source=OBJECT."
        )
    parser = _ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--config-dir", "-cd", "--config-path", "-cp", action="append", default=[])
    parser.add_argument("--config-name", "-cn")
    parser.add_argument("--node")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    parser.add_argument("--package", "-p")
    parser.add_argument("--info", "-i", nargs="?", const="all")
    given = parser.parse_intermixed_args([os.fspath(word) for word in words])
    modes = [mode for mode in (given.multirun, given.cfg, given.info) if mode]
    if len(modes) > 1 or (given.resolve and not given.cfg):
        parser.error("give only one of --multirun, --cfg and --info, and --resolve only with --cfg")

    files = [word for word in given.words if _is_file(word)]
    search = _search(
        files if file is None else [os.fspath(file), *files], given.config_dir, given.config_name
    )
    overrides, application = [word for word in given.words if word not in files], None
    refuse_excess(overrides, given.multirun)
    if given.node is not None:
        overrides, application = _sorted_by_owner(overrides, search, given.node)
        search = Search(None, search.folders[:-1])
    changes = [_split_override(word) for word in overrides]
    chosen = tuple((key, value) for _, key, value in changes if _is_choice(key, value, search))
    search = search._replace(chosen=chosen)
    flags = [f"--{flag}" for flag in ("multirun", "resolve") if getattr(given, flag)]
    flags += [f"--{f}={getattr(given, f)}" for f in ("cfg", "package", "info") if getattr(given, f)]
    return Invocation(
        search, [_spell(*change, search, given.multirun) for change in changes], flags, application
    )


def refuse_flags(invocation: Invocation) -> None:
    if invocation.flags:
        raise ConfigError(f"{invocation.flags[0]} works only on the command line.\nLeave it out.")


def _is_file(word: str) -> bool:
    return word.lower().endswith(YAML_SUFFIXES) and ("=" not in word or os.path.isfile(word))


def _search(files: list[str], given_folders: list[str], name: str | None) -> Search:
    folders = [Path(folder).expanduser().absolute() for folder in given_folders]
    for folder in folders:
        if not folder.is_dir():
            raise ConfigError(f"The config folder {folder} does not exist.\nCheck --config-dir.")
    search = Search(None, tuple(map(str, folders)))
    if name and not search.find_own(name):
        raise ConfigError(f'No config folder holds "{name}".\nGive its folder with --config-dir.')
    if len(files) > 1 or (files and name):
        raise ConfigError("There is more than one config file.\nList the others in its `defaults`.")
    file = Path(files[0]).expanduser().absolute() if files else search.find_own(name or "config")
    if file and not file.is_file():
        raise ConfigError(f"The config file {file} does not exist.\nCheck the path.")
    return Search(str(file), (*search.folders, str(file.parent))) if file else search


def _sorted_by_owner(words: list[str], search: Search, node: str) -> tuple[list[str], Application]:
    """The overrides of the node, and the application with the others."""
    if search.file is None:
        raise ConfigError(
            f"--node needs the application's config file.\nPass conf/config.yaml --node {node}."
        )
    folders = (search.folders[-1], *search.folders[:-1])
    own, others = [], []
    for word in words:
        prefix, key, _ = _split_override(word)
        first = key.partition(".")[0]
        is_group = any(Path(folder, key).is_dir() for folder in folders)
        if key.startswith(f"{node}.") and not re.search("[/@]", key):
            own.append(prefix + word.removeprefix(f"{prefix}{node}."))
        elif first in _OWN_KEYS and not (is_group or first == node or key.startswith("dataset.")):
            own.append(word)
        else:
            others.append(word)
    return own, Application(search.file, folders, node, others)


def _split_override(word: str) -> tuple[str, str, str | None]:
    override = _OVERRIDE.fullmatch(word)
    if override is None or (override[3] is None and override[1] != "~"):
        if "storage.options" in word:  # the rest may be a secret
            raise ConfigError(
                "An override of storage.options is not KEY=VALUE.\nA URL cannot be part of a "
                'dotted key, so give a mapping as the value: {"https://host": {headers: ...}}.'
            )
        raise ConfigError(f'"{word}" is neither KEY=VALUE nor a YAML file. {_advice_on(word)}')
    return override[1], override[2], override[3]


def _advice_on(word: str) -> str:
    if word in Search().options("action"):
        return f'Did you mean "action={word}"?'
    presets = Search().options("dataset")
    if word not in presets and os.path.exists(word):
        return f"For a config that reads it, run: pipelines init {shlex.quote(word)} > my.yaml"
    nearest = difflib.get_close_matches(word, presets, n=1)
    return f'Did you mean "dataset={nearest[0]}"?' if nearest else "See --help."


def _is_mapping(value: str | None) -> bool:
    return value is not None and value.startswith("{")


def _is_choice(key: str, value: str | None, search: Search) -> bool:
    """Whether the override names a whole section, as `source=tsv` does."""
    is_group = key in GROUPS or (key == "collate" and not search.has_group(key))
    return is_group and not _is_mapping(value)


def _spell(prefix: str, key: str, value: str | None, search: Search, sweeping: bool) -> str:
    if value is None:
        return prefix + key
    if key == "collate" and prefix != "~" and value != "null" and _is_choice(key, value, search):
        return f"++collate.type={spell_value(key, value, sweeping)}"
    if key in GROUPS and not _is_mapping(value):
        if value == "null":
            return "transforms=none" if key == "transforms" else f"~{key}"
        prefix = "" if prefix != "~" else prefix
    elif prefix != "~" and (
        _is_mapping(value) or not (search.has_group(key) or re.search("[/@]", key))
    ):
        prefix = "++"  # any valid option may be set, whether or not a YAML file lists it
    return f"{prefix}{key}={spell_value(key, value, sweeping)}"
