"""`check_transform`."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pipelines.core.columns import as_numbers, to_columns, to_samples
from pipelines.core.deferred import is_deferred, realised
from pipelines.core.errors import ConfigError, SampleError
from pipelines.core.global_generators import Snapshot
from pipelines.core.protocols import Adapter, Indices, Sample, optional
from pipelines.core.steps import Step
from pipelines.testing.findings import Finding, Findings, on_threads, require_same, through_a_pickle
from pipelines.transforms.chain import Chain
from pipelines.transforms.foreign.adapting import adapted

_FEWEST_SAMPLES = 8
_ROUNDS_ON_THREADS = 60


def check_transform(
    transform: Any, samples: Sample | Iterable[Sample], *, threads: bool = True
) -> None:
    """Checks on `samples`, or one sample, that a result depends on only the sample and its `rng`.

    Also checks pickling and, unless `threads` is false, thread safety.
    """
    given = [dict(samples)] if isinstance(samples, Mapping) else list(samples)
    transform = adapted(transform)
    findings = Findings(transform)
    everything = np.arange(max(len(given), _FEWEST_SAMPLES))
    # One that came through on_fields may draw globally, since it has no `rng`.
    seeded = isinstance(transform, Adapter)

    def run(transform: Any, numbers: Indices) -> list[Sample]:
        columns = to_columns([copy.deepcopy(given[number % len(given)]) for number in numbers])
        try:
            result = realised(Chain({"checked": transform}, 0)(columns, Step(0, numbers), seeded))
        except (ConfigError, SampleError) as error:
            raise Finding(getattr(error, "message", str(error))) from None
        if any(len(column) != len(numbers) for column in result.values()):
            raise Finding(f"it changed the number of samples in a batch of {len(numbers)}.")
        return copy.deepcopy(to_samples(result, len(numbers)))

    drew = False
    with findings.check("result", "Return a dict with the same fields for every sample."):
        before = Snapshot()
        first = run(transform, everything)
        drew = before.is_outdated() and not seeded
    findings.report()

    def compare(transform: Any, numbers: Indices, how: str) -> None:
        require_same(run(transform, numbers), [first[at] for at in numbers], numbers, how)

    with findings.check("determinism", "Draw only from `rng`, and keep nothing between calls."):
        if drew:
            raise Finding("it draws from a global generator, so it can never run on threads.")
        compare(transform, everything, "the second time")
    findings.report()
    with findings.check(
        "order",
        "A sample's result must not depend on its batch. If it must, set cacheable = False.",
    ):
        compare(transform, everything[::-1], "in another order")
        if getattr(transform, "cacheable", True):
            for number in everything:
                compare(transform, np.array([number, number]), "in other company")
    with findings.check(
        "pickling", "Spawned workers need a copy. Define it at the top level of a module."
    ):
        compare(through_a_pickle(transform), everything, "in a copy")
    with findings.check("thread safety", "Keep nothing in attributes between calls."):
        rng = np.random.default_rng(0)
        batches = [rng.permutation(everything) for _ in range(_ROUNDS_ON_THREADS)]
        if threads and not seeded:
            on_threads(lambda numbers: compare(transform, numbers, "on threads"), batches)
    with findings.check("lengths", "lengths_after must give the lengths that the transform does."):
        if optional(transform, "lengths_after"):
            for at, sample in enumerate(given):
                _check_lengths(transform, sample, run(transform, np.array([at]))[0])
    findings.report()


def _check_lengths(transform: Any, before: Sample, after: Sample) -> None:
    for field, value in before.items():
        shape = value.shape if is_deferred(value) else getattr(as_numbers(value), "shape", ())
        if not shape or field not in after:
            continue
        said = transform.lengths_after(field, np.array([shape[0], shape[0]]))
        if said is not None and np.asarray(said).tolist() != [len(after[field])] * 2:
            raise Finding(
                f'"{field}" goes from {shape[0]:,} to {len(after[field]):,} long, but '
                f"lengths_after gives {said!r} for two such."
            )
