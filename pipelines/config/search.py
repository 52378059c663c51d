"""Where Hydra finds configs: the user's file and folders, the built-in ones, then the registry."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf

from pipelines.components.shipped import shipped_folder
from pipelines.config.inclusions import Inclusions
from pipelines.config.limits import check_interpolations
from pipelines.config.settings import Settings
from pipelines.config.yaml_text import read_yaml
from pipelines.core.errors import ConfigError, suggest

GROUPS = ("dataset", "source", "transforms", "sharding", "loader", "action")
YAML_SUFFIXES = (".yaml", ".yml")
PRIMARY = "pipelines_primary"
_BASE = "pipelines_base"
NAMING_KEYS = {"type", "_target_"}
# Users may have config groups called decode, collate and eval.
_PLAIN_KEYS = {field.name for field in fields(Settings)} - {*GROUPS, "decode", "collate", "eval"}


class Search(NamedTuple):
    file: str | None = None
    folders: tuple[str, ...] = ()
    chosen: tuple[tuple[str, str | None], ...] = ()
    """The groups and options chosen on the command line, which beat what a file says inline."""

    @property
    def url(self) -> str:
        """Hydra makes its sources from strings, so all that ours needs travels in one."""
        Plugins.instance().register(_SearchSource)
        return f"{_SearchSource.scheme()}://{quote(json.dumps(self))}"

    def find_own(self, name: str) -> Path | None:
        suffixes = ("",) if name.endswith(YAML_SUFFIXES) else YAML_SUFFIXES
        paths = (Path(folder, name + suffix) for folder in self.folders for suffix in suffixes)
        return next((path for path in paths if path.is_file()), None)

    def find(self, name: str) -> Path | None:
        return self._with_built_in().find_own(name)

    def has_group(self, name: str) -> bool:
        # A folder called plugins beside a YAML file must not turn that key into a group.
        return name in GROUPS or (name not in _PLAIN_KEYS and bool(self.options(name)))

    def options(self, group: str) -> list[str]:
        folders = [Path(folder, group) for folder in self._with_built_in().folders]
        files = (file for folder in folders for file in folder.glob("*.y*ml"))
        return sorted({file.stem for file in files})

    def _with_built_in(self) -> "Search":
        return self._replace(folders=(*self.folders, str(shipped_folder("conf"))))


class _SearchSource(ConfigSource):
    def __init__(self, provider: str, path: str) -> None:
        super().__init__(provider, path)
        self._search = Search(*json.loads(unquote(self.path)))
        self._inclusions = Inclusions()

    @staticmethod
    def scheme() -> str:
        return "pipelines"

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return self._search.has_group(config_path)

    def is_config(self, config_path: str) -> bool:
        group, _, option = config_path.rpartition("/")
        # Hydra asks for "None" where a group is left unchosen.
        known = config_path in (PRIMARY, _BASE) or (group in GROUPS and option != "None")
        return known or self._search.find(config_path) is not None

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        if results_filter == ObjectType.GROUP:
            return [] if config_path else [*GROUPS]
        return self._search.options(config_path)

    def load_config(self, config_path: str) -> ConfigResult:
        content, text = self._read(config_path)
        header = self._get_header_dict(text)
        if config_path.startswith("dataset/"):
            header["package"] = header["package"] or "_global_"
        if config_path != _BASE and (header["package"] == "_global_" or "/" not in config_path):
            yield_to_chosen(content, dict(self._search.chosen))
        config = OmegaConf.create(content)
        check_interpolations(config, str(self._search.find(config_path) or "The config"))
        self._inclusions.add(config_path, config)
        return ConfigResult(self.provider, config_path, config, header)

    def _read(self, name: str) -> tuple[dict[str, Any], str]:
        search = self._search
        if name == _BASE:
            return read_yaml(shipped_folder("conf") / "config.yaml")
        if name == PRIMARY:
            content = read_yaml(Path(search.file))[0] if search.file else {}
            refuse_two_sources(content, search)
            return {**content, "defaults": _on_top_of_base(content.get("defaults") or [])}, ""
        if path := search.find(name):
            return read_yaml(path)
        # Plugins are not imported yet, so the registry judges these names later.
        group, _, option = name.rpartition("/")
        if group in ("dataset", "loader"):
            raise ConfigError(
                f'There is no {group} "{option}". {suggest(option, search.options(group))}'
            )
        return {option: {}} if group == "transforms" else {"type": option}, ""


def _on_top_of_base(defaults: Any) -> list[Any]:
    """A user's defaults list, in which choosing a built-in group overrides the base's choice."""
    if not isinstance(defaults, list):
        raise ConfigError("`defaults` should be a list, such as [{dataset: images}].")
    own, overrides = [], []
    for entry in defaults:
        key = str(next(iter(entry))) if isinstance(entry, dict) and entry else ""
        group = key.removeprefix("override ").lstrip("/")
        if group in GROUPS or key.startswith("override "):
            overrides.append({f"override {group}": entry[key]})
        elif entry not in ("config", "_self_"):
            own.append(entry)
    return [_BASE, *own, "_self_", *overrides]


def yield_to_chosen(content: dict[str, Any], chosen: dict[str, str | None]) -> None:
    """Hydra would let a file's inline `source:` silently beat `source=tsv`."""
    evaluation = content["eval"] if isinstance(content.get("eval"), dict) else {}
    for group in chosen.keys() & content.keys():
        section = content[group]
        if group in ("transforms", "loader") or not isinstance(section, dict):
            del content[group]
        elif (named := section.keys() & NAMING_KEYS) and section.get("type") != chosen[group]:
            kept = {key: value for key, value in section.items() if key not in named}
            content[group] = kept if group in ("sharding", "action") else {}
            if group != "sharding":
                evaluation.pop(group, None)  # its options were for the type that has gone
    if evaluation:
        yield_to_chosen(evaluation, chosen)


def refuse_two_sources(content: dict[str, Any], search: Search) -> None:
    """Either guess could put sample data in the place of the user's."""
    source, chosen = content.get("source"), dict(search.chosen)
    names_one = isinstance(source, dict) and source.keys() & NAMING_KEYS
    if names_one and "dataset" in chosen and "source" not in chosen:
        raise ConfigError(
            f"{search.file or 'The config'} and dataset={chosen['dataset']} each name a source.\n"
            "Leave out the preset, or remove source.type from the file to adjust the preset's."
        )
