"""What a pipeline's data is like, judged from a sample of it."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from pipelines.assembly.pipeline import Pipeline
from pipelines.assembly.transforms import chain_of
from pipelines.batch.reading import Reader, StreamedReader
from pipelines.batch.skipping import PartialBatch
from pipelines.batch.stacking import Ragged
from pipelines.core.deferred import realised
from pipelines.core.errors import DataError, SampleError, first_line
from pipelines.core.protocols import Sample
from pipelines.core.ranks import Placement
from pipelines.core.sample_structure import flat_fields
from pipelines.core.steps import Step
from pipelines.decode_step.field_decoder import FieldDecoder
from pipelines.diagnostics.field_summary import brief, describe_field, kind_of, numeric_type
from pipelines.diagnostics.variations import steps_from, world_of
from pipelines.feeds.position import Position
from pipelines.plan.permutation import permute
from pipelines.sources.resolved import ResolvedSource
from pipelines.sources.tables.piped import PipedTable
from pipelines.sources.tables.source import TableSource
from pipelines.transforms.chain import Chain

_MOST_SAMPLES, _FEWEST_SAMPLES = 2000, 5
_SECONDS_TO_SAMPLE = 2.0
_MOST_BYTES = 500e6


class Inspection(NamedTuple):
    report: dict[str, Any]
    error: DataError | None
    """Why the first batch could not be made."""


def inspect(pipeline: Pipeline, shown_samples: int) -> Inspection:
    source, place = pipeline.job.source, world_of(pipeline)
    steps = steps_from(pipeline, place, Position(0))
    first_steps, is_stream = list(islice(steps, 1)), source.capabilities.is_stream
    if is_stream:
        first_steps += islice(steps, _MOST_SAMPLES // pipeline.options.batch_size)
    found, causes = _sampled(source, _decoding(pipeline), first_steps, shown_samples)
    columns: dict[str, list[Any]] = {}
    for sample in found.values():
        for name, value in sample.items():
            columns.setdefault(str(name), []).append(value)

    report: dict[str, Any] = {
        "source": facts_of(source),
        "samples": None if is_stream else source.size,
        "samples_per_epoch": pipeline.feed.samples(place, 0),
        "steps": None if is_stream else _steps_of_each_rank(pipeline, place.world_size),
        "mix": [
            {"at": at, "sources": [each._asdict() for each in sources]}
            for at, sources in pipeline.shares
        ],
        "doubts": pipeline.doubts,
        "looked_at": len(found),
        "unreadable": causes,
        "fields": {name: describe_field(values) for name, values in columns.items()},
        "classes": _class_counts(source, columns),
        "types": _suggested_types(source, columns),
        "first": [
            {
                "place": source.place_of(index),
                "values": {str(n): brief(v) for n, v in sample.items()},
            }
            for index, sample in sorted(found.items())[:shown_samples]
        ],
        "batch": {},
    }
    try:
        batch = pipeline.job(first_steps[0]) if first_steps else None
    except DataError as error:
        return Inspection(report, error)
    finally:
        if fetched := pipeline.links.figures():
            report["store"] = fetched
    if (batch := batch.batch if isinstance(batch, PartialBatch) else batch) is not None:
        report["batch"] = describe_batch(batch)
    return Inspection(report, None)


def facts_of(source: ResolvedSource) -> dict[str, Any]:
    return {name.replace(" ", "_"): value for name, value in source.facts.items()}


def describe_batch(batch: Any) -> dict[str, dict[str, Any]]:
    described = {}
    for name, value in flat_fields(batch).items():
        shape: tuple[int | None, ...] | None
        if isinstance(value, Ragged):
            kind, shape = str(value[0].dtype), (len(value), None, *value[0].shape[1:])
        elif isinstance(value, list):
            kind, shape = type(value[0]).__name__ if value else "list", (len(value),)
        else:
            kind, shape = kind_of(value)
        described[name] = {"shape": list(shape or ()), "dtype": kind}
    return described


def _decoding(pipeline: Pipeline) -> Chain:
    steps = pipeline.transforms.items()
    return chain_of({n: each for n, each in steps if isinstance(each.instance, FieldDecoder)}, None)


def _sampled(
    source: ResolvedSource, decode: Chain, steps: list[Step], first: int
) -> tuple[dict[int, Sample], list[str]]:
    """The first samples, then random ones for as long as time allows, and why some are bad."""
    read = StreamedReader() if source.capabilities.is_stream else Reader(source)
    found: dict[int, Sample] = {}
    causes, size, deadline = [], 0, time.monotonic() + _SECONDS_TO_SAMPLE
    for count, step in enumerate(_single_steps(source, steps, first)):
        is_late = count >= _FEWEST_SAMPLES and time.monotonic() > deadline
        if count >= first and (is_late or size > _MOST_BYTES):
            break
        index = int(step.indices[0])
        try:
            columns = realised(decode(read(step), step, False))
            found[index] = {name: each[0] for name, each in columns.items()}
        except SampleError as error:
            causes.append(first_line(f"{source.place_of(index)}: {error.message}"))
        except DataError as error:
            causes.append(first_line(str(error)))
        else:
            size += sum(getattr(value, "nbytes", 0) for value in found[index].values())
    return found, causes


def _single_steps(source: ResolvedSource, steps: list[Step], first: int) -> Iterator[Step]:
    if source.capabilities.is_stream:
        yield from (step.part([at]) for step in steps for at in range(len(step.indices)))
        return
    size = source.size
    spread = permute(np.arange(min(size, _MOST_SAMPLES)), size, 0).tolist()
    indices = list(dict.fromkeys([*range(min(first, size)), *spread]))
    for index in indices[: max(first, _MOST_SAMPLES)]:
        yield Step(0, np.array([index]))


def _steps_of_each_rank(pipeline: Pipeline, world_size: int) -> list[int | None]:
    if pipeline.ranks.tail != "uneven":
        return [pipeline.feed.steps(Placement(0, world_size), 0)] * world_size
    return [pipeline.feed.steps(Placement(rank, world_size), 0) for rank in range(world_size)]


def _class_counts(source: ResolvedSource, columns: dict[str, list[Any]]) -> dict[str, Any] | None:
    """Of all samples if the source knows its labels, else of those that were looked at."""
    names = source.classes
    field = next((name for name in ("label", "labels", "1") if name in columns), None)
    if not names or not field:
        return None
    known = source.column(field)
    values = columns[field] if known is None else known
    if "boxes" in columns:  # each sample has a class number for each of its boxes
        labels = np.concatenate([np.ravel(each) for each in values])
    elif isinstance(values, list) and len(set(map(np.shape, values))) > 1:
        return None
    else:
        labels = np.asarray(values)
    if labels.dtype.kind not in "iu":
        return None
    counts = (
        dict(enumerate(labels.sum(axis=0).tolist()))
        if labels.ndim == 2
        else Counter(labels.tolist())
    )
    by_name = {str(name): counts.get(number, 0) for number, name in enumerate(names)}
    return {"field": field, "of": len(values), "counts": by_name}


def _suggested_types(
    source: ResolvedSource, columns: dict[str, list[Any]]
) -> dict[str, dict[str, Any]]:
    if not isinstance(source.original, TableSource | PipedTable):
        return {}
    comma = source.facts.get("delimiter") == "';'"
    return {
        name: {"type": kind, "has_empty_cells": not all(map(str.strip, values))}
        for name, values in columns.items()
        if (kind := numeric_type(values, comma))
    }
