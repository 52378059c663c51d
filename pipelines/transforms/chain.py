"""Runs transforms in order over a batch."""

import inspect
from collections.abc import Mapping
from typing import Any

from pipelines.columns import to_columns, to_samples, with_pixels
from pipelines.errors import ConfigError, DataError, SampleError, describe
from pipelines.options import OptionError
from pipelines.protocols import Columns, Sample, Step, Work, work_of
from pipelines.transforms.draws import Draws, not_cacheable


class Chain:
    """A transform is called on each sample, unless it has `transform_batch`.

    Without a seed the chain stands before a cache, and a transform that draws is refused.
    """

    def __init__(self, transforms: Mapping[str, Any], seed: int | None) -> None:
        for name, transform in transforms.items() if seed is None else ():
            if not getattr(transform, "cacheable", True):
                raise not_cacheable(name)
        self._seed = seed
        self._links = [_Link(name, transform) for name, transform in transforms.items()]
        self.work = max(map(work_of, transforms.values()), default=Work.LIGHT)

    def __call__(self, columns: Columns, step: Step) -> Columns:
        for link in self._links:
            columns = link(columns, Draws(self._seed, step, link.name), len(step.indices))
        return columns


class _Link:
    def __init__(self, name: str, transform: Any) -> None:
        self.name, self._transform = name, transform
        self._whole_batch = hasattr(transform, "transform_batch")
        self._lazy = getattr(transform, "takes_lazy_images", False)
        if not (self._whole_batch or callable(transform)):
            raise ConfigError(
                f'The transform "{name}" cannot be called.\n'
                "Give it a method __call__(self, sample, rng) that returns the sample."
            )
        self._takes_rng = not self._whole_batch and _takes_rng(transform)

    def __call__(self, columns: Columns, draws: Draws, count: int) -> Columns:
        columns = columns if self._lazy else with_pixels(columns)
        if self._whole_batch:
            try:
                transformed: Columns = self._transform.transform_batch(columns, draws)
            except OptionError as error:
                raise ConfigError(f"transforms.{self.name}.{error}") from None
            return transformed
        samples = to_samples(columns, count)
        generators = draws.generators() if self._takes_rng else None
        for position, sample in enumerate(samples):
            extra = (next(generators),) if generators else ()
            samples[position] = self._on_sample(position, sample, *extra)
        return to_columns(samples)

    def _on_sample(self, position: int, *arguments: Any) -> Sample:
        try:
            result = self._transform(*arguments)
        except ConfigError:
            raise
        except Exception as error:
            cause = error if isinstance(error, DataError) else describe(error)
            raise SampleError(position, f'the transform "{self.name}" failed: {cause}') from error
        if not isinstance(result, Mapping):
            raise ConfigError(
                f'The transform "{self.name}" returned {type(result).__name__}.\n'
                "Return the sample, a dict from field to value."
            )
        return dict(result)


def _takes_rng(transform: Any) -> bool:
    try:
        parameters = list(inspect.signature(transform).parameters.values())
    except ValueError:  # some built-in functions have no signature
        return False
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return any(p.name == "rng" or p.default is p.empty for p in positional[1:2])
