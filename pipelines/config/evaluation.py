"""The `eval` section, which is merged over the rest of a config when the split is not train."""

from typing import Any

from omegaconf import DictConfig, OmegaConf

from pipelines.components.discovery import import_plugins
from pipelines.config.editing import DELETED, Changes, apply_changes
from pipelines.config.eval_checks import Component, check_eval, component_at
from pipelines.config.nodes import escaped, resolved
from pipelines.config.search import NAMING_KEYS
from pipelines.config.settings import read_settings
from pipelines.core.errors import ConfigError, suggest


def merge_eval(config: DictConfig, changes: Changes, is_training: bool) -> None:
    """Takes `eval` out of `config`. In training it is only checked."""
    if "eval" not in config.keys():  # noqa: SIM118
        return
    # Resolved where it stands, so that it can refer to the values that it replaces.
    section: Any = config.eval
    section = resolved(section, False) if OmegaConf.is_config(section) else section
    del config["eval"]
    if not isinstance(section, dict | None):
        raise ConfigError(
            f"eval is {section!r}.\nGive it sections, as in eval: {{loader: {{batch_size: 128}}}}."
        )
    if not section:
        return
    if section.keys() - {"loader", "subset", "seed"}:
        for names in (config.get("plugins"), section.get("plugins")):
            names = resolved(names) if OmegaConf.is_config(names) else names
            import_plugins(read_settings({"plugins": names}).plugin_names)
    if "transforms" in section:
        section["transforms"] = _spelled_out(section["transforms"], config, changes)
    check_eval(section, config)
    if not is_training:
        _merge(config, escaped(section), ())
        apply_changes(config, _winning(changes))


def _spelled_out(steps: Any, config: DictConfig, changes: Changes) -> Any:
    """A removed step becomes one for training only, and a new one next to it takes its place."""
    usual = config.get("transforms")
    usual = usual if isinstance(usual, DictConfig) else {}
    steps = dict.fromkeys(usual) if steps is None else steps
    if not isinstance(steps, dict):
        return steps
    names = list(steps)
    spelled: dict[str, Any] = {}
    removed = [name for name in names if steps[name] is None]
    for name in removed:
        if name not in usual and changes.get(("transforms", name)) is not DELETED:
            raise ConfigError(
                f'eval.transforms.{name} is null, but there is no transform "{name}" to remove. '
                + suggest(name, map(str, usual))
            )
    for at, name in enumerate(names):
        if name in removed:
            if usual.get(name) is not None:
                spelled[name] = {"only": "train"}
            continue
        spelled[name] = steps[name]
        if name not in usual and isinstance(steps[name], dict):
            sides = (reversed(names[:at]), names[at + 1 :])
            nearest = [next((each for each in side if each in usual), None) for side in sides]
            if replaced := [each for each in nearest if each in removed]:
                spelled[name] = {"before": replaced[0], **steps[name]}
    return spelled


def _merge(node: DictConfig, section: dict[str, Any], path: tuple[str, ...]) -> None:
    for key, value in section.items():
        if not (isinstance(value, dict) and isinstance(node.get(key), DictConfig)):
            node[key] = value
            continue
        if OmegaConf.is_interpolation(node, key):  # what it refers to must stay as it is
            node[key] = escaped(resolved(node[key], False))
        if value.keys() & NAMING_KEYS:
            old, new = (component_at((*path, key), each) for each in (node[key], value))
            if new and new != old:
                _keep_options_of(new, node[key])
        _merge(node[key], value, (*path, key))


def _keep_options_of(component: Component, section: DictConfig) -> None:
    for key in list(section):
        if key in (*NAMING_KEYS, "only") or not component.takes(str(key)):
            del section[key]


def _winning(changes: Changes) -> Changes:
    """All but those for which `eval` has an override of its own."""
    of_eval = [path[1:] for path in changes if path[0] == "eval" and changes[path] is not DELETED]
    return {
        path: value
        for path, value in changes.items()
        if path[0] not in ("eval", "split")
        and not any(path[: len(each)] == each for each in of_eval if each)
    }
