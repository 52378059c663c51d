"""Runs transforms in order over a batch."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from pipelines.components.options import OptionError, parameters_of
from pipelines.core.columns import to_columns, to_samples
from pipelines.core.deferred import kinds_taken_by, realised
from pipelines.core.errors import ConfigError, DataError, SampleError, describe
from pipelines.core.global_generators import seed_all
from pipelines.core.protocols import Adapter, BuiltIn, Columns, Sample, optional
from pipelines.core.steps import Step
from pipelines.core.work import Work, work_of
from pipelines.transforms.declarations import Declarations
from pipelines.transforms.draws import Draws, key_in_config, not_cacheable
from pipelines.transforms.lookalikes import tell_of_undeclared


class Chain:
    """A transform is called on each sample, unless it has `transform_batch`.

    Without a seed the chain stands before a cache, and a transform that draws is refused.
    """

    def __init__(self, transforms: Mapping[str, Any], seed: int | None) -> None:
        for name, transform in transforms.items():
            if seed is None and not getattr(transform, "cacheable", True):
                raise not_cacheable(name)
        self._seed, self._transforms = seed, list(transforms.values())
        self.links: list[Any] = [Link(name, transform) for name, transform in transforms.items()]
        self.work = max(map(work_of, transforms.values()), default=Work.LIGHT)
        if mover := next((link for link in self.links if link.moves_pixels), None):
            mover.looks_for_undeclared = True

    def __call__(self, columns: Columns, step: Step, seeded: bool) -> Columns:
        for link in self.links:
            columns = link(columns, Draws(self._seed, step, link.name, seeded), len(step.indices))
        return columns

    def release_files(self) -> None:
        for transform in self._transforms:
            if isinstance(transform, BuiltIn) and (release := optional(transform, "release_files")):
                release()


class Link:
    def __init__(self, name: str, transform: Any) -> None:
        self.name, self._transform = name, transform
        self._whole_batch = hasattr(transform, "transform_batch")
        self.takes_deferred = kinds_taken_by(transform, name)
        self._declarations = Declarations(name, transform, self.takes_deferred)
        self._may_draw = work_of(transform) is Work.UNKNOWN
        if not (self._whole_batch or callable(transform)):
            raise ConfigError(
                f'The transform "{name}" cannot be called.\n'
                "Give it a method __call__(self, sample, rng) that returns the sample."
            )
        self._takes_rng = not self._whole_batch and _takes_rng(transform)
        is_foreign = isinstance(transform, Adapter)
        self.may_vary = self._takes_rng or is_foreign or not getattr(transform, "cacheable", True)
        """Whether a cache step had better stand before it."""
        self.moves_pixels = getattr(transform, "moves_pixels", False) is True
        self.looks_for_undeclared = False
        """For boxes and masks, in its next batch."""

    def __call__(self, columns: Columns, draws: Draws, count: int) -> Columns:
        if self.looks_for_undeclared:
            self.looks_for_undeclared = False
            tell_of_undeclared(columns, self.name, self._transform)
        return self._declarations.kept_through(partial(self._transformed, draws, count), columns)

    def _transformed(self, draws: Draws, count: int, columns: Columns) -> Columns:
        columns = realised(columns, keep=self.takes_deferred)
        seeds = draws.global_seeds() if self._may_draw else None
        try:
            if not self._whole_batch:
                return self._on_each(to_samples(columns, count), draws, seeds)
            if seeds:
                seed_all(seeds[0])
            transformed: Columns = self._transform.transform_batch(columns, draws)
            return transformed
        except OptionError as error:
            raise ConfigError(f"{key_in_config(self.name)}.{error}") from None
        except (AttributeError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
            if isinstance(error, ConfigError) or not isinstance(self._transform, BuiltIn):
                raise
            raise self._odd_sample(columns, draws, count, error) from error

    def _odd_sample(
        self, columns: Columns, draws: Draws, count: int, error: Exception
    ) -> Exception:
        """Our transforms choose fields by a batch's first sample, and another may be unlike it."""
        cause = f'the transform "{self.name}" failed: {describe(error)}'
        for position in range(count):
            alone = {name: column[position : position + 1] for name, column in columns.items()}
            try:
                self._transform.transform_batch(alone, draws.of([position]))
            except Exception:
                return SampleError(position, f"{cause}\nGive it values like the other samples'.")
        return SampleError(0, f"{cause}\nGive all samples of its batch values of one kind.")

    def _on_each(self, samples: list[Sample], draws: Draws, seeds: list[int] | None) -> Columns:
        generators = draws.generators() if self._takes_rng else None
        for position, sample in enumerate(samples):
            if seeds:
                seed_all(seeds[position])
            extra = (next(generators),) if generators else ()
            samples[position] = self._on_sample(position, sample, *extra)
        return to_columns(samples)

    def _on_sample(self, position: int, *arguments: Any) -> Sample:
        try:
            result = self._transform(*arguments)
        except (ConfigError, OptionError):
            raise
        except Exception as error:
            cause = error if isinstance(error, DataError) else describe(error)
            raise SampleError(position, f'the transform "{self.name}" failed: {cause}') from error
        if not isinstance(result, Mapping):
            raise ConfigError(
                f'The transform "{self.name}" returned {type(result).__name__}.\n'
                "Return the sample, a dict from field to value. For a function of one field's "
                "value, name that field with `fields`, or use pipelines.on_fields."
            )
        return dict(result)


def _takes_rng(transform: Any) -> bool:
    parameters = parameters_of(transform)
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return any(p.name == "rng" or p.default is p.empty for p in positional[1:2])
