"""The random numbers of one transform for the samples of one batch."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NoReturn, cast

import numpy as np

from pipelines.core.errors import ConfigError
from pipelines.core.hashing import Keys, hashed
from pipelines.core.protocols import Array, Indices
from pipelines.core.steps import Positions, Step


class Draws:
    """Depends only on the seed, the epoch, a sample's number and repeat, and the name."""

    def __init__(self, seed: int | None, step: Step, name: str, seeded: bool) -> None:
        self._seed, self._step, self._name, self._seeded = seed, step, name, seeded

    @property
    def indices(self) -> Indices:
        return self._step.indices

    @property
    def are_real(self) -> Array:
        """False for the repeats that fill a batch."""
        repeats = self._step.repeats
        return np.ones(len(self.indices), bool) if repeats is None else repeats == 0

    def of(self, positions: Positions) -> "Draws":
        return Draws(self._seed, self._step.part(positions), self._name, self._seeded)

    def named(self, name: str) -> "Draws":
        return Draws(self._seed, self._step, name, self._seeded)

    def times(self, copies: int) -> "Draws":
        """For so many copies of each sample in a row, each with draws of its own."""
        step = self._step.part(np.repeat(np.arange(len(self.indices)), copies))
        numbers = np.arange(len(step.indices)) % copies
        laps = numbers if step.laps is None else step.laps * copies + numbers
        return Draws(self._seed, replace(step, laps=laps), self._name, self._seeded)

    def uniform(self, count: int) -> Array:
        """`count` numbers from 0 up to 1 for each sample."""
        if not count:
            return np.empty((len(self._step.indices), 0))
        return (self._bits(count) >> np.uint64(11)) * 2.0**-53

    def generators(self) -> Iterator[np.random.Generator]:
        """One generator, reset for each sample in turn: making a new one costs ten times more."""
        while self._seed is None:
            yield cast(np.random.Generator, _Refusing(self._name))
        generator = np.random.Generator(np.random.PCG64(0))
        for first, second, third, fourth in self._bits(4).tolist():
            generator.bit_generator.state = {
                "bit_generator": "PCG64",
                "state": {"state": first << 64 | second, "inc": third << 64 | fourth | 1},
                "has_uint32": 0,
                "uinteger": 0,
            }
            yield generator

    def global_seeds(self) -> list[int] | None:
        """A seed of the global generators for each sample, if the job asks for that."""
        if self._seed is None or not self._seeded:
            return None
        seeds: list[int] = self._step.keys(self._seed, "global", self._name).tolist()
        return seeds

    def _bits(self, count: int) -> Keys:
        if self._seed is None:
            raise not_cacheable(self._name)
        keys = self._step.keys(self._seed, "transform", self._name)
        return hashed(keys[:, None], np.arange(count))


class _Refusing:
    """Every plugin takes a generator, so only its use shows that one is random."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, _: str) -> NoReturn:
        raise not_cacheable(self._name)


def key_in_config(name: str) -> str:
    """A source's own transform is named by its whole key."""
    return name if name.startswith("source.sources.") else f"transforms.{name}"


def not_cacheable(name: str) -> ConfigError:
    fix = f"Pass transforms.cache.before={name}."
    if key_in_config(name) == name:
        fix = "Put a cache step before it, among that source's transforms, in place of the other."
    return ConfigError(
        f'The transform "{name}" is random or depends on the batch, and the cache step after it '
        f"would keep its first result for ever.\n{fix}"
    )
