"""What a component may know of the run that it is made for."""

from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from pipelines.core.errors import about_source_at
from pipelines.core.progress import notice
from pipelines.core.protocols import Access


@dataclass(frozen=True)
class Context:
    """The settings of a run, passed to a component that has a parameter of this type."""

    split: str
    cache_dir: Path
    progress: bool
    skips_bad_samples: bool = False
    access: Access = "in order"
    """How the samples will be asked for."""
    _: KW_ONLY
    decoded_fields: frozenset[str] = frozenset()
    """Those that the `decode` section reads as files. A source is to leave them undecoded."""
    reads_patches: bool = False
    """Whether a transform crops volumes, so that a source had better give `DeferredVolume`s."""
    is_on_cluster: bool = False
    """Whether several machines share out the reading, so that none should fetch on by itself."""
    _doubts: list[str] = field(default_factory=list, compare=False, repr=False)
    _source_key: str = field(default="source", compare=False, repr=False)
    """Where in the config the source stands that doubts are about."""
    _store: Any = field(default=None, compare=False, repr=False)
    """For `store_for`. Plugins read through `Files`."""

    def doubt(self, message: str) -> None:
        """Tells of a guess about the data, and of the option that settles it.

        It is shown once at the start, and again by `inspect` and `check`.
        """
        message = about_source_at(self._source_key, message)
        if message not in self._doubts:
            self._doubts.append(message)
            notice(message)
