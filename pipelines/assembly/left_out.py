"""The bad samples that are found before the plan is made, and that no epoch will hold."""

from pipelines.batch.skipping import SkipCount
from pipelines.core.errors import DataError, first_line


class LeftOut:
    """Reports and limits them as an epoch does its own, and each once, whichever pass finds it."""

    def __init__(self, max_share: float) -> None:
        self._count = SkipCount(max_share, 0, any_rank=False)
        self._causes: dict[int, str] = {}

    @property
    def causes(self) -> tuple[str, ...]:
        return tuple(self._causes.values())

    def add(self, index: int, cause: str, among: int) -> None:
        if index not in self._causes:
            self._causes[index] = first_line(cause)
            self._count.add([cause], among)


def all_are_bad() -> DataError:
    return DataError("Every sample of the epoch is bad.\nSee the causes above.")
