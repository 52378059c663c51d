"""`check_source`."""

import copy
import json
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from pipelines.batch.reading import Reader
from pipelines.core.columns import as_numbers, is_numeric, to_samples
from pipelines.core.deferred import realised
from pipelines.core.errors import ConfigError, DataError, SampleError
from pipelines.core.protocols import Adapter, Indices, Sample, optional
from pipelines.core.steps import Step
from pipelines.sources.existing.recognition import adapt
from pipelines.sources.existing.stream import Stream
from pipelines.sources.resolved import ResolvedSource
from pipelines.sources.toolkit.lines import Lines
from pipelines.testing.findings import Finding, Findings, on_threads, require_same, through_a_pickle

_SAMPLES = 48
_ROUNDS_ON_THREADS = 60


def check_source(source: Any, *, threads: bool = True) -> None:
    """Checks length, order, repeats, determinism, pickling, threads and the optional members.

    Pass `threads=False` for a source that will only run inline or in processes.
    """
    findings, rng = Findings(source), np.random.default_rng(0)
    with findings.check("length", "__len__ must count the samples, and read must take each one."):
        source = _with_a_length(source)
        size = len(source)
        ends = [*range(min(size, _SAMPLES // 3)), size - 1]
        numbers = np.unique([*ends, *rng.integers(size, size=_SAMPLES // 2)])
        alone = [copy.deepcopy(_read(source, np.array([number]))[0]) for number in numbers]
        if len(source) != size:
            raise Finding(f"len() was {size:,}, and is {len(source):,} after reading.")
    findings.report()

    def compare(source: Any, positions: Indices, how: str) -> None:
        expected = [alone[at] for at in positions]
        require_same(_read(source, numbers[positions]), expected, numbers[positions], how)

    everything = np.arange(len(numbers))
    with findings.check(
        "determinism", "A number must always give the same sample. Put randomness in a transform."
    ):
        for position in everything[::-1]:
            compare(source, everything[position : position + 1], "when read again")
    findings.report()
    with findings.check("order", "Return an item for each index, in the order of the indices."):
        for positions in (everything, everything[::-1], rng.permutation(everything)):
            compare(source, positions, "in a batch")
    with findings.check("repeats", "Padding and mixing ask for one sample twice in a batch."):
        compare(source, np.sort(rng.choice(everything, 2 * len(numbers))), "when repeated")
    with findings.check(
        "pickling",
        "Spawned workers need a copy. Define the class in a module, and open files in read.",
    ):
        compare(through_a_pickle(source), everything, "in a copy")
    with findings.check(
        "thread safety", "Keep no file position or buffer between calls, or guard it with a lock."
    ):
        batches = [np.sort(rng.permutation(everything)[:8]) for _ in range(_ROUNDS_ON_THREADS)]
        if threads and not isinstance(source, Adapter):
            on_threads(lambda positions: compare(source, positions, "on threads"), batches)
    with findings.check("optional members", "See the table of them in docs/reference/plugins.md."):
        _check_optional(source, numbers, alone)
    findings.report()


def _with_a_length(source: Any) -> Any:
    try:
        adapted = adapt(source, "train")
    except (ConfigError, DataError) as error:
        raise Finding(str(error)) from None
    if isinstance(adapted, Stream):
        raise Finding("it has no length, so it is a stream.")
    return adapted


def _read(source: Any, indices: Indices) -> list[Sample]:
    # A Dataset may draw from the global generators, since the loader seeds them for it.
    resolved, step = ResolvedSource(source), Step(0, indices)
    seeded = resolved.capabilities.is_existing
    try:
        return to_samples(realised(Reader(resolved)(step, seeded)), len(indices))
    except (ConfigError, DataError) as error:
        raise Finding(str(error)) from None
    except SampleError as error:
        raise Finding(f"sample {indices[error.position]}: {error.message}") from None


def _check_optional(source: Any, numbers: Indices, samples: list[Sample]) -> None:
    if hasattr(source, "file_sizes") and sum(source.file_sizes) != len(source):
        raise Finding(f"file_sizes adds up to {sum(source.file_sizes):,}, not {len(source):,}.")
    resolved = ResolvedSource(source)
    if json.dumps(resolved.fingerprint()) != json.dumps(resolved.fingerprint()):
        raise Finding("fingerprint() changes from call to call.")
    resolved.place_of(int(numbers[-1]))
    resolved.read_ahead(numbers)
    if resolved.capabilities.gives_new_values:
        _check_values_are_new(source, numbers[:1])
    if resolved.capabilities.fixed_sample_bytes:
        _check_samples_are_alike(source, numbers)
    if isinstance(source, Lines) and optional(source.function, "parse_batch"):
        by_line = copy.copy(source)
        by_line.function = partial(source.function)  # which has no parse_batch
        require_same(
            samples, _read(by_line, numbers), numbers, "from parse_batch, unlike from parse,"
        )
    for field, first in samples[0].items():
        if is_numeric(as_numbers(first)) and np.ndim(first):
            _check_lengths(resolved, field, numbers, samples)


def _check_values_are_new(source: Any, number: Indices) -> None:
    twice, again = source.read(number.repeat(2)), source.read(number)
    for field, column in twice.items():
        pairs = [(column, again[field]), *combinations([*column, *again[field]], 2)]
        if any(_are_shared(*pair) for pair in pairs):
            raise Finding(f'gives_new_values is set, but samples share the memory of "{field}".')


def _are_shared(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        return bool(np.shares_memory(one, other))
    return isinstance(one, list | dict) and one is other


def _check_samples_are_alike(source: Any, numbers: Indices) -> None:
    reads = [source.read(numbers[at : at + 1]) for at in range(len(numbers))]
    for field in reads[0]:
        forms = {(c.dtype, c.shape) if is_numeric(c) else None for c in (r[field] for r in reads)}
        if len(forms) > 1 or None in forms:
            raise Finding(
                f'fixed_sample_bytes is set, but "{field}" is no array of numbers with one type '
                "and shape."
            )


def _check_lengths(
    source: ResolvedSource, field: str, numbers: Indices, samples: list[Sample]
) -> None:
    try:
        known = source.lengths(field)
    except LookupError:  # it need not know a field that nobody batches by
        return
    if known is None:
        return
    if known.shape != (source.size,):
        raise Finding(f'lengths("{field}") does not give one for each of {source.size:,} samples.')
    for number, sample in zip(numbers, samples, strict=True):
        if sample[field] is not None and len(sample[field]) != known[number]:
            raise Finding(
                f'"{field}" of sample {number} is {len(sample[field]):,} long, but lengths() says '
                f"{known[number]:,}."
            )
