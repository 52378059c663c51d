"""The `subset` section: a split of one source, and a limit."""

from collections.abc import Callable, Iterator
from itertools import islice

from pipelines.config.settings import SubsetSettings
from pipelines.core.columns import digest
from pipelines.core.errors import ConfigError, DataError, suggest
from pipelines.core.hashing import key_of
from pipelines.core.protocols import Indices
from pipelines.core.sample_structure import as_fields
from pipelines.plan.dealing import Numbered
from pipelines.plan.subsets import Members, span_of, split, split_by_class


class Subset:
    def __init__(self, settings: SubsetSettings, split: str) -> None:
        self._settings, self.split, splits = settings, split, settings.splits
        if splits and split not in splits:
            raise ConfigError(
                f'split is "{split}", which subset.splits does not have. {suggest(split, splits)}\n'
                "For a split with files of its own, pass subset.splits=null."
            )
        self._span = span_of(splits, split) if splits else None
        self.limit = settings.limit
        self.is_everything = not (splits or settings.limit)
        self.files_of = "train" if splits else split
        """The split that the source reads."""

    @property
    def name(self) -> str:
        """For saved states."""
        seed, stratify, limit = self._settings.seed, self._settings.stratify, self._settings.limit
        by = stratify or self._settings.key
        return "" if self.is_everything else f"subset={self._span},{seed},{by},{limit}"

    def members(self, size: int, classes_of: Callable[[str], Indices]) -> Members:
        settings, span = self._settings, self._span
        if settings.key:
            raise ConfigError("subset.key is for streams, and this source has a length.\nDrop it.")
        if settings.stratify and not self.is_everything:
            classes = classes_of(settings.stratify)
            members = split_by_class(classes + 1, span or (0, 1), settings.seed, settings.limit)
        else:
            whole = split(size, span, settings.seed) if span else Members.first(size)
            members = whole.limited(settings.limit)
        if not len(members):
            raise ConfigError(
                f"subset.splits.{self.split} gets none of the {size:,} samples.\nRaise its share."
            )
        return members

    def of_stream(self, samples: Iterator[Numbered]) -> Iterator[Numbered]:
        if self._settings.stratify:
            raise ConfigError("subset.stratify needs a source with a length.\nLeave it out.")
        if self._span:
            samples = filter(self._holds, samples)
        return islice(samples, self._settings.limit)

    def _holds(self, numbered: Numbered) -> bool:
        """By content, since a stream may give its samples in another order each time."""
        (_, sample), key = numbered, self._settings.key
        if key is not None and not isinstance(sample, DataError):
            if key not in (fields := as_fields(sample)):
                raise ConfigError(f'subset.key: there is no field "{key}". {suggest(key, fields)}')
            sample = fields[key]
        assert self._span is not None
        return self._span[0] <= key_of(self._settings.seed, digest(sample)) / 2**64 < self._span[1]
