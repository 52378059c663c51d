"""Starts a draft from a shipped preset, so that no layout's config is written twice."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from pipelines.components.shipped import shipped_folder
from pipelines.config.yaml_text import read_yaml
from pipelines.drafting.draft import LIVE_DOLLAR, Draft, new_draft, with_each_text


def from_preset(name: str) -> Draft:
    """With the preset's comments. What that leaves as `???` is for the caller to set."""
    content, text = read_yaml(shipped_folder("conf") / "dataset" / f"{name}.yaml")
    lines = text.splitlines()
    draft = new_draft(lines[1].removeprefix("# "), "")
    for choice in content.pop("defaults"):
        if recipe := choice.get("override /transforms"):
            draft.config["transforms"] = shipped_transforms(recipe)
    for section, options in _live(content).items():
        draft.section(section).update(options)
    for option, line in _lines_of_options(yaml.compose(text, yaml.SafeLoader), ""):
        if (comment := re.search(" # (.*)", lines[line])) and "???" not in lines[line]:
            draft.explain(option, comment[1])
    return draft


def shipped_transforms(name: str) -> dict[str, Any]:
    return _live(read_yaml(shipped_folder("conf") / "transforms" / f"{name}.yaml")[0])


def doubt_sizes(draft: Draft) -> None:
    """Files say nothing of the model that they are for."""
    if draft.config.get("transforms", {}).keys() & {"scale", "random_crop"}:
        draft.doubt(
            "transforms",
            "These sizes and augmentations are usual ones. Change each size to what your model "
            "takes.",
        )


def _live(config: dict[str, Any]) -> dict[str, Any]:
    return dict(with_each_text(config, lambda text: text.replace("${", LIVE_DOLLAR + "{")))


def _lines_of_options(node: yaml.Node | None, above: str) -> Iterator[tuple[str, int]]:
    if isinstance(node, yaml.MappingNode) and not node.flow_style:
        for key, value in node.value:
            yield above + key.value, key.start_mark.line
            yield from _lines_of_options(value, f"{above}{key.value}.")
