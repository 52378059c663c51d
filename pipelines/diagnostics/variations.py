"""Variations of a pipeline, and its steps without a loader around them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pipelines.assembly.pipeline import Pipeline
from pipelines.core.ranks import Placement, launched
from pipelines.core.steps import Step
from pipelines.feeds.position import Position


def changed(config: Mapping[str, Any], **sections: Mapping[str, Any]) -> dict[str, Any]:
    merged = {name: {**(config.get(name) or {}), **values} for name, values in sections.items()}
    return {**config, **merged}


def without_epoch_bar(pipeline: Pipeline, timing: bool = False) -> Pipeline:
    return replace(pipeline, options=replace(pipeline.options, progress=False, timing=timing))


def world_of(pipeline: Pipeline) -> Placement:
    """As the loader would find it, except that a world size alone means its first rank."""
    found, given = launched() or Placement(0, 1), pipeline.ranks
    return Placement(
        found.rank if given.rank is None else given.rank, given.world_size or found.world_size
    )


def steps_from(pipeline: Pipeline, place: Placement, start: Position) -> Iterator[Step]:
    def unmade(steps: Iterator[Step], _: object = None) -> Iterator[tuple[Step, None]]:
        return ((step, None) for step in steps)

    try:
        yield from (step for step, _, _ in pipeline.feed.run(place, start, unmade).batches)
    finally:
        pipeline.feed.close()
