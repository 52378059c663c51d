"""The `weights` and `stages` of a mix, as its config gives them."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

from pipelines.components.options import Count, NonNegative, instantiate
from pipelines.core.errors import ConfigError, listed, suggest

Weights: TypeAlias = dict[str, NonNegative] | list[str]
"""A list names the sources that are drawn by their sizes."""


@dataclass(frozen=True)
class StageSettings:
    """Other weights from a given draw on.

    Args:
        at: The draws of all ranks since training began.
        weights: The proportions from there on.
    """

    at: Count
    weights: Weights


def checked_stages(
    names: list[str],
    all_names: list[str],
    weights: Weights | None,
    temperature: float | None,
    sections: list[dict[str, Any]],
) -> list[StageSettings]:
    """`all_names` includes the sources that are set to null."""
    if not names:
        raise ConfigError("source.sources is empty.\nGive a section for each source, by name.")
    if weights and temperature and isinstance(weights, dict):
        raise ConfigError("source.weights and source.temperature are both set.\nKeep one of them.")
    keys = [f"source.stages.{number}" for number in range(len(sections))]
    later = [instantiate(StageSettings, *each) for each in zip(sections, keys, strict=True)]
    stages, known = [StageSettings(0, weights or names), *later], set(all_names)
    for key, stage in zip(["source", *keys], stages, strict=True):
        if unknown := [name for name in stage.weights if name not in known]:
            raise ConfigError(
                f'{key}.weights: there is no source "{unknown[0]}". {suggest(unknown[0], names)}'
            )
    named = {name for stage in stages for name in stage.weights}
    if missing := [name for name in names if name not in named]:
        raise ConfigError(
            f"source.weights lacks {listed(missing)}.\nGive every source a weight, or a stage."
        )
    for key, stage in zip(["source", *keys], stages, strict=True):
        if not any(weights_of(names, stage.weights)):
            raise ConfigError(
                f"{key}.weights are all 0.\nGive at least one source a weight above 0."
            )
    for number, (earlier, stage) in enumerate(pairwise(later), 1):
        if stage.at <= earlier.at:
            raise ConfigError(
                f"source.stages.{number}.at is {stage.at:,}, and the stage before it begins at "
                f"{earlier.at:,}.\nList them in order. `at` counts draws since training began."
            )
    return stages


def weights_of(names: list[str], weights: Weights) -> list[float]:
    """0 for a source that is not named, and 1 for one that a list names."""
    given = weights if isinstance(weights, dict) else dict.fromkeys(weights, 1.0)
    return [given.get(name, 0) for name in names]
