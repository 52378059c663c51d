"""Applies the condition: to a source in one cached pass, and to a stream as its samples come."""

import ast
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from pipelines.assembly.decoding import Decoding
from pipelines.assembly.lengths import before_padding, known_lengths
from pipelines.assembly.prepass import MeasuringStage, Prepass, Question
from pipelines.assembly.room import has_room_for, require_room
from pipelines.assembly.transforms import Transforms, chain_of
from pipelines.assembly.where.expression import Expression
from pipelines.assembly.where.samples import (
    INDEX,
    KnownSamples,
    LazySample,
    ReadSamples,
    Recipes,
    Samples,
)
from pipelines.components.configured import Configured
from pipelines.components.targets import create_target
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, SampleError, describe
from pipelines.core.protocols import Array, BuiltIn, Columns, Indices
from pipelines.core.sample_structure import columns_of
from pipelines.core.steps import Step
from pipelines.core.work import Work, work_of
from pipelines.decode_step.field_paths import is_within
from pipelines.decode_step.lookup import Lookup
from pipelines.decoders.texts import TextDecoder
from pipelines.plan.dealing import Numbered
from pipelines.plan.subsets import Members
from pipelines.sources.resolved import ResolvedSource
from pipelines.transforms.cache_point import CachePoint
from pipelines.transforms.chain import Chain
from pipelines.transforms.clips import CenterClip
from pipelines.transforms.fields import Select
from pipelines.transforms.tokenize import Tokenize

_STREAMED_AT_A_TIME = 64


class Filter:
    """`transforms` are the config's, without the steps of `decode`."""

    def __init__(
        self, where: str | dict[str, Any], transforms: Transforms, context: Context
    ) -> None:
        self.condition: Expression | Configured
        if isinstance(where, str):
            self.condition = Expression(where)
            text = ast.dump(self.condition.tree)
        else:
            self.condition, text = Configured(_predicate(where, context), where), ascii(where)
        self.text, self.context = text, context
        self.name = f"where={zlib.crc32(text.encode(errors='replace')):08x}"
        self._transforms = transforms

    def transforms_after(self, own: Transforms) -> Transforms:
        """Those that `len` is measured after, for a source that has `own` ones."""
        steps = before_padding(own | self._transforms).items()
        return {name: each for name, each in steps if not isinstance(each.instance, CachePoint)}

    def kept(
        self, prepass: Prepass, members: Members, on_bad: Callable[[int, str], None]
    ) -> Members:
        require_room("subset.where", len(members), "subset.rows")
        judge = _Judge(self, prepass.source, prepass.decoding, prepass.seed, prepass.own_transforms)
        indices = members.all()
        with suppress(SampleError):  # the pass will name or skip it
            if known := judge.known_samples():
                return Members.listed(indices[judge.evaluated(known, indices)])
        question = Question("what subset.where keeps", members, {}, judge, False, judge.reads)
        # A transform's draws may decide a length.
        seed = prepass.seed if judge.is_transforming else None
        name = f"where {self.text} {members.digest()} {seed} {prepass.source.classes}"
        return Members.listed(indices[prepass.table(question, name, np.asarray, 1, on_bad)[0] > 0])

    def for_stream(
        self, stream: ResolvedSource, decoding: Decoding, seed: int
    ) -> Callable[[Iterator[Numbered]], Iterator[Numbered]]:
        return _Judge(self, stream, decoding, seed, {}).of_stream


class _Judge(MeasuringStage):
    """Says of each sample whether it is kept."""

    def __init__(
        self, of: Filter, source: ResolvedSource, decoding: Decoding, seed: int, own: Transforms
    ) -> None:
        self._condition, self._source = of.condition, source
        named, measured = decoding.fields, list[str]()
        if isinstance(of.condition, Expression):
            measured = of.condition.measured
            named = [*of.condition.fields, *measured]
        made = [field for field in decoding.fields if any(is_within(n, field) for n in named)]
        if isinstance(of.condition, Expression):
            _tell_of_undecoded(of.condition, decoding.steps(source, making=made), of.context)
        transforms = of.transforms_after(own) if measured else {}
        self.is_transforming = bool(transforms)
        decoders = decoding.steps(source, making=None if transforms else made)
        steady = _steady(transforms)
        self.steps, self._steady = decoders | transforms, decoders | steady
        self.reads = None if self.steps else [name for name in named if name != INDEX]
        if isinstance(of.condition, Configured):
            self.steps, self.reads = self.steps | {"subset.where": of.condition}, None
        works = (work_of(getattr(each, "func", each)) for each, _ in self.steps.values())
        self.work = max(works, default=Work.LIGHT)

        def chains(names: Any) -> list[Chain]:
            return [chain_of({name: self.steps[name]}, seed) for name in names]

        for_text = list(transforms)
        while for_text and not _may_change_text(transforms[for_text[-1]].instance):
            for_text.pop()
        self._recipes = Recipes(
            {field: chains(decoding.steps(source, making=[field])) for field in made},
            chains([*decoders, *transforms] if transforms else []),
            chains([*decoders, *for_text] if for_text else []),
            chains(self._steady if steady else []),
        )

    def known_samples(self) -> KnownSamples | None:
        """If the source can answer without reading."""
        condition, source = self._condition, self._source
        if not (isinstance(condition, Expression) and has_room_for(source.size)):
            return None
        columns = {}
        for name in set(condition.fields) - {INDEX}:
            if (column := source.column(name)) is None:
                return None
            columns[name] = column
        steps = self._steady if condition.measured else {}
        if (lengths := known_lengths(source, steps, condition.measured)) is None:
            return None
        return KnownSamples(columns, dict(zip(condition.measured, lengths, strict=True)))

    def evaluated(self, samples: Samples, rows: Indices) -> Array:
        from pipelines.assembly.where.evaluation import Evaluation  # pandas is slow to import

        assert isinstance(self._condition, Expression)
        return Evaluation(samples, self._source.classes).holds(self._condition.tree, rows)

    def __call__(self, columns: Columns, step: Step, seeded: bool) -> Array:
        samples, rows = ReadSamples(columns, step, seeded, self._recipes), step.rows()
        if isinstance(self._condition, Configured):
            predicate = self._condition.instance
            return np.array([_asked(predicate, samples, at) for at in rows.tolist()], bool)
        for name in self._condition.fields:
            samples.require(name)
        return self.evaluated(samples, rows)

    def of_stream(self, samples: Iterator[Numbered]) -> Iterator[Numbered]:
        while True:
            some: list[Numbered] = []
            try:
                some.extend(islice(samples, _STREAMED_AT_A_TIME))
            except (ConfigError, DataError):
                yield from self._kept_of(some)
                raise
            if not some:
                return
            yield from self._kept_of(some)

    def _kept_of(self, some: list[Numbered]) -> list[Numbered]:
        """A bad sample stays, as its error, for its batch to raise or to skip."""
        if not some:
            return []
        numbers, items = map(list, zip(*some, strict=True))
        try:
            for item in items:
                if isinstance(item, DataError):
                    raise item
            verdicts = self(columns_of(items), Step(0, np.array(numbers, np.int64)), False)
            return [each for each, is_kept in zip(some, verdicts, strict=True) if is_kept]
        except (DataError, SampleError) as error:
            if len(some) > 1:
                return [kept for each in some for kept in self._kept_of([each])]
            if isinstance(error, DataError):
                return [(numbers[0], error)]
            return [
                (numbers[0], DataError(f"{self._source.place_of(numbers[0])}: {error.message}"))
            ]


def _predicate(section: dict[str, Any], context: Context) -> Any:
    fix = "Give an expression, or the _target_ of a function that takes a sample."
    if "_target_" not in section:
        raise ConfigError(f"subset.where is a section without a _target_.\n{fix}")
    predicate = create_target(section, "subset.where", context, wants_callable=True)
    if not callable(predicate):
        raise ConfigError(f"subset.where: a {type(predicate).__name__} cannot be called.\n{fix}")
    return predicate


def _asked(predicate: Callable[..., Any], samples: ReadSamples, position: int) -> bool:
    try:
        return bool(predicate(LazySample(samples, position)))
    except (ConfigError, SampleError, MemoryError):
        raise
    except Exception as error:
        raise SampleError(position, f"subset.where failed: {describe(error)}") from error


def _tell_of_undecoded(condition: Expression, decoders: Transforms, context: Context) -> None:
    """A path or a key can be compared just as the text that it stands for, and to no avail."""
    for step, _ in decoders.values():
        is_replaced = step.field == step.reads and isinstance(step.decoder, Lookup | TextDecoder)
        if is_replaced and step.field in condition.valued:
            context.doubt(
                f'subset.where sees "{step.field}" as the source has it, not what decode.'
                f"{step.field} makes of it.\nGive the result a name of its own, as in decode: "
                f"{{NEW: {{from: {step.field}, ...}}}}, and ask for the one that is meant."
            )


def _only_drops(transform: Any) -> bool:
    return isinstance(transform, Select) and all(a == b for a, b in transform.old_names.items())


def _may_change_text(transform: Any) -> bool:
    may = isinstance(transform, Tokenize | Select) or not isinstance(transform, BuiltIn)
    return may and not _only_drops(transform)


def _steady(transforms: Transforms) -> Transforms:
    """Without random steps and clips. One epoch's crop must not decide for all whether a picture
    has boxes, and a filter is there to drop what is too short for a clip.

    Other people's transforms may rely on the shape that those have left.
    """
    steady: Transforms = {}
    for at, (name, each) in enumerate(transforms.items()):
        if len(steady) < at and not isinstance(each.instance, BuiltIn):
            break
        if getattr(each.instance, "cacheable", True) and not isinstance(each.instance, CenterClip):
            steady[name] = each
    # They would only have every field decoded.
    return {} if all(_only_drops(each.instance) for each in steady.values()) else steady
