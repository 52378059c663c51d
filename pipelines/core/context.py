"""What a component may know of the run that it is made for."""

from dataclasses import dataclass
from pathlib import Path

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
