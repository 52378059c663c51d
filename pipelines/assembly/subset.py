"""The `subset` section. The split is cut first, so that no filter moves a sample out of its own."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from pipelines.assembly.class_numbers import classes_or_none, classes_to_stratify_by
from pipelines.assembly.decoding import Decoding
from pipelines.assembly.listed_rows import listed_rows
from pipelines.assembly.prepass import Prepass
from pipelines.assembly.splitting import Cutter
from pipelines.assembly.transforms import Transforms
from pipelines.assembly.where.filter import Filter
from pipelines.config.settings import SubsetSettings
from pipelines.core.columns import digest
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, counted, suggest
from pipelines.core.hashing import key_of
from pipelines.core.progress import notice
from pipelines.core.protocols import Indices
from pipelines.core.sample_structure import as_fields
from pipelines.plan.dealing import Numbered
from pipelines.plan.subsets import Members, SubsetName, split_by_class
from pipelines.sources.resolved import ResolvedSource

StreamFilter = Callable[[Iterator[Numbered]], Iterator[Numbered]]


def split_of_files(settings: SubsetSettings, split: str) -> str:
    """The split that the source reads."""
    if settings.splits and split not in settings.splits:
        raise ConfigError(
            f'split is "{split}", which subset.splits does not have. '
            f"{suggest(split, settings.splits)}\n"
            "For a split with files of its own, pass subset.splits=null."
        )
    return "train" if settings.splits else split


class Subset:
    def __init__(self, settings: SubsetSettings, transforms: Transforms, context: Context) -> None:
        self._settings, self.split, self.limit = settings, context.split, settings.limit
        self._cutter = Cutter(settings, context.split)
        where = settings.where
        self._filter = None if where is None else Filter(where, transforms, context)
        self.is_filtered = where is not None or settings.rows is not None
        self._group = settings.group if settings.splits else None
        self.is_everything = not (settings.splits or settings.limit or self.is_filtered)

    @property
    def predicate(self) -> object:
        """What `where` has made of its `_target_`, if it has one."""
        return getattr(self._filter and self._filter.condition, "instance", None)

    @property
    def name(self) -> SubsetName:
        if self.is_everything:
            return SubsetName()
        settings = self._settings
        span = self._cutter.span if settings.splits else None
        by = settings.stratify or settings.key or self._group
        is_read = self.is_filtered or self._group or (span and settings.order == "sequential")
        return SubsetName(f"subset={span},{settings.seed},{by},{settings.limit}", bool(is_read))

    @property
    def name_with_filter(self) -> str:
        return f"{self.name.settings} {self._filter.name}" if self._filter else self.name.settings

    def members(self, prepass: Prepass) -> list[Members]:
        """For each part of the source, by their numbers in the whole. Not all are empty."""
        settings, source = self._settings, prepass.source
        self._check(prepass)
        groups = in_split = None
        if self._group:
            groups = classes_or_none(prepass, self._group, "subset.group")
            in_split = self._cutter.by_group(prepass, groups)
        parts, offset, candidates = [], 0, 0
        for number, part in enumerate(source.parts):
            own = prepass.of_part(number)
            classes = self._classes(own)
            if in_split is not None:
                first, stop = in_split.searchsorted([offset, offset + part.size])
                members = Members.listed(in_split[first:stop] - offset)
            elif classes is not None and not self.is_filtered:  # with the limit, as states have it
                members = split_by_class(classes + 1, self._cutter.span, settings.seed, self.limit)
            else:
                members = self._cutter.members(part, classes)
            if not len(members) and in_split is None:
                raise self._empty_split(part)
            candidates += len(members)
            members = self._filtered(own, members, offset)
            if groups is not None:
                members = self._with_groups(own, members, groups[offset:], offset)
            parts.append(self._limited(members, classes).shifted(offset))
            offset += part.size
        if not any(map(len, parts)):
            raise self._nothing_kept(candidates) if self.is_filtered else self._empty_split(source)
        return parts

    def _check(self, prepass: Prepass) -> None:
        settings, source = self._settings, prepass.source
        if settings.key:
            raise ConfigError(
                "subset.key is for streams, and this source has a length.\n"
                "Drop it, or keep equal values in one split with subset.group."
            )
        if settings.rows is not None and source.capabilities.is_mix:
            raise ConfigError(
                "subset.rows numbers the samples of one source, and a mix has several.\n"
                "Choose them by a field with subset.where."
            )
        overlap = any(part.windows and part.windows.overlap for part in source.parts)
        if overlap and settings.splits and not (settings.order or settings.group):
            prepass.context.doubt(
                "The windows overlap, and subset.splits deals them out at random, so the splits "
                "share rows and evaluation will flatter the model.\nSet subset.order=sequential, "
                "or subset.order=random if that is meant."
            )

    def _classes(self, prepass: Prepass) -> Indices | None:
        field = self._settings.stratify
        if not field or not (self.limit or (self._settings.splits and not self._group)):
            return None
        if self.is_filtered:  # which may be there to drop the samples without a class
            return classes_or_none(prepass, field, "subset.stratify")
        return classes_to_stratify_by(prepass, field)

    def _filtered(self, prepass: Prepass, members: Members, offset: int) -> Members:
        if self._settings.rows is not None:
            rows = listed_rows(self._settings.rows, prepass.source.size, prepass.context)
            members = Members.listed(rows[members.holds(rows)] if len(members) else rows[:0])
        if self._filter and len(members):
            on_bad = partial(_leave_out, prepass, offset, len(members))
            members = self._filter.kept(prepass, members, on_bad)
        return members

    def _with_groups(
        self, prepass: Prepass, members: Members, groups: Indices, offset: int
    ) -> Members:
        """A sample whose group is unknown might belong to that of another split."""
        indices = members.all()
        unknown = indices[groups[indices] < 0].tolist()
        if unknown and prepass.source.windows:
            notice(
                f"subset.group leaves out {counted(len(unknown), 'window')} without one value of "
                f'"{self._group}". The first: {prepass.source.place_of(unknown[0])}.'
            )
            unknown = []
        for index in unknown:
            cause = (
                f'{prepass.source.place_of(index)}: subset.group finds no "{self._group}" in it.\n'
                f'Give it one, set subset.where="{self._group} != null", or pass '
                "loader.on_error=skip."
            )
            if not prepass.context.skips_bad_samples:
                raise DataError(cause)
            _leave_out(prepass, offset, len(members), index, cause)
        return Members.listed(indices[groups[indices] >= 0])

    def _limited(self, members: Members, classes: Indices | None) -> Members:
        if classes is None or not self.limit or len(members) <= self.limit:
            return members.limited(self.limit)
        indices = members.all()
        kept = split_by_class(classes[indices] + 1, (0, 1), self._settings.seed, self.limit)
        return Members.listed(indices[kept.all()])

    def _empty_split(self, source: ResolvedSource) -> ConfigError:
        fix = "Raise its share."
        if self._group:
            fix = f'Each value of "{self._group}" goes to one split, so have more values than that.'
        elif source.windows and self._settings.order == "sequential":
            fix = "Its rows hold no whole window. Raise its share, or lower source.window."
        return ConfigError(
            f"subset.splits.{self.split} gets none of the {source.size:,} samples.\n{fix}"
        )

    def _nothing_kept(self, candidates: int) -> ConfigError:
        given = [key for key in ("rows", "where") if getattr(self._settings, key) is not None]
        within = f' of the split "{self.split}"' if self._settings.splits else ""
        return ConfigError(
            f"{' with '.join(f'subset.{key}' for key in given)} keeps none of the "
            f"{candidates:,} samples{within}.\nSee what the fields hold with action=inspect "
            f"subset.{given[-1]}=null."
        )

    def for_stream(self, stream: ResolvedSource, decoding: Decoding, seed: int) -> StreamFilter:
        settings = self._settings
        if settings.rows is not None or (settings.splits and settings.order == "sequential"):
            option = "subset.order=sequential" if settings.rows is None else "subset.rows"
            raise ConfigError(
                f"{option} needs a source with a length.\n"
                "Save the stream to files, or choose by a field with subset.where."
            )
        kept = self._filter.for_stream(stream, decoding, seed) if self._filter else None
        return partial(self._of_stream, kept)

    def _of_stream(
        self, kept: StreamFilter | None, samples: Iterator[Numbered]
    ) -> Iterator[Numbered]:
        if self._settings.stratify:
            raise ConfigError("subset.stratify needs a source with a length.\nLeave it out.")
        if self._settings.splits:
            samples = filter(self._holds, samples)
        return islice(kept(samples) if kept else samples, self.limit)

    def _holds(self, numbered: Numbered) -> bool:
        """By content, since a stream may give its samples in another order each time."""
        (_, sample), key = numbered, self._settings.key or self._group
        if key is not None and not isinstance(sample, DataError):
            if key not in (fields := as_fields(sample)):
                option = "subset.group" if self._group else "subset.key"
                raise ConfigError(f'{option}: there is no field "{key}". {suggest(key, fields)}')
            sample = fields[key]
        first, stop = self._cutter.span
        return first <= key_of(self._settings.seed, digest(sample)) / 2**64 < stop


def _leave_out(prepass: Prepass, offset: int, among: int, index: int, cause: str) -> None:
    prepass.left_out.add(offset + index, cause, among)
