"""What a component may know of the run that it is made for."""

from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from pipelines.core.errors import about_source_at
from pipelines.core.progress import notice
from pipelines.core.protocols import Access


@dataclass(frozen=True)
class Context:
    """The settings of a run. A component gets it through a parameter with this annotation.

    `dataclasses.replace` makes a changed copy, as for listing files without a progress bar.

    Attributes:
        split: The split to read.
        cache_dir: The cache folder.
        progress: Whether to show progress.
        skips_bad_samples: Whether `loader.on_error` is `skip`.
        access: How samples will be asked for: `in order`, `in blocks` or `scattered`.
        decoded_fields: Those that the `decode` section reads. A source should leave them as bytes.
        reads_patches: Whether a transform crops volumes, so that it pays to give a
            `DeferredVolume`.
        is_on_cluster: Whether several machines share the reading, so that a source should fetch no
            more than it was asked for.
    """

    split: str
    cache_dir: Path
    progress: bool
    skips_bad_samples: bool = False
    access: Access = "in order"
    _: KW_ONLY
    decoded_fields: frozenset[str] = frozenset()
    reads_patches: bool = False
    is_on_cluster: bool = False
    _doubts: list[str] = field(default_factory=list, compare=False, repr=False)
    _source_key: str = field(default="source", compare=False, repr=False)
    """Where in the config the source stands that doubts are about."""
    _store: Any = field(default=None, compare=False, repr=False)
    """For `store_for`. Plugins read through `Files`."""

    def doubt(self, message: str) -> None:
        """Warns of a guess about the data. Name the option that settles it.

        It is shown once at the start, and again by `inspect` and `check`.
        """
        message = about_source_at(self._source_key, message)
        if message not in self._doubts:
            self._doubts.append(message)
            notice(message)
