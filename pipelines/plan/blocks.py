"""A source as runs of neighbouring samples, each of which only one worker need fetch."""

from typing import NamedTuple

from pipelines.core.protocols import Indices


class SampleBlocks(NamedTuple):
    starts: Indices
    """The first sample of each."""
    sample_bytes: float
    """On average."""

    def numbers_of(self, indices: Indices) -> Indices:
        return self.starts.searchsorted(indices, "right") - 1
