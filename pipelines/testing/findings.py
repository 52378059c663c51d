"""Runs a component's checks, and reports all that fail."""

import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from pipelines.core import global_generators
from pipelines.core.columns import as_numbers
from pipelines.core.errors import describe
from pipelines.core.protocols import Sample, unwrapped

THREADS = 4


class Finding(Exception):
    pass


class Findings:
    def __init__(self, component: Any) -> None:
        self._name = type(unwrapped(component)).__name__
        self._found: list[str] = []

    @contextmanager
    def check(self, name: str, advice: str) -> Iterator[None]:
        try:
            with global_generators.borrowed():
                yield
        except Exception as error:
            cause = error if isinstance(error, Finding) else describe(error)
            self._found.append(f"- {name}: {cause}\n  {advice}")

    def report(self) -> None:
        if self._found:
            raise AssertionError("\n".join([f"{self._name} fails these checks:", *self._found]))


def require_same(
    got: list[Sample], expected: list[Sample], numbers: Iterable[int], how: str
) -> None:
    for number, one, other in zip(numbers, got, expected, strict=True):
        for field in {**one, **other}:
            if field not in one or field not in other or not _same(one[field], other[field]):
                new, old = (repr(each.get(field, "missing"))[:60] for each in (one, other))
                raise Finding(f'"{field}" of sample {number} is {new} {how}, but was {old}.')


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    one, other = as_numbers(one), as_numbers(other)
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        if one.dtype.kind != "O":
            return np.array_equal(one, other, equal_nan=one.dtype.kind in "fc")
        one, other = one.tolist(), other.tolist()
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(np.all(one == other))


def through_a_pickle(component: Any) -> Any:
    return pickle.loads(pickle.dumps(component))


def on_threads(task: Callable[[Any], None], items: Iterable[Any]) -> None:
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)  # so that a race shows within a few calls
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(task, items))
    finally:
        sys.setswitchinterval(usual)
