"""Tells a source which samples are coming, for as long as that fetches anything."""

from collections.abc import Callable
from functools import partial

from pipelines.core.errors import DataError, describe
from pipelines.core.progress import notice
from pipelines.core.protocols import Indices
from pipelines.core.steps import Step
from pipelines.system.usage import storage_reads

_LONGEST_PAUSE = 4096


class ReadAhead:
    """A hint costs more than the read that it announces if the data is in memory already.

    So hints pause, for ever longer, while this process reads nothing from storage. Where
    the system does not tell, they never pause.
    """

    def __init__(self, hint: Callable[[Indices], None] | None) -> None:
        self._hint = hint
        self._reads: int | None = None
        self._pause = self._waited = 0
        self.follows_blocks = False
        """Whole blocks are being fetched, so their rows need no hints."""

    @property
    def gives_hints(self) -> bool:
        return self._hint is not None

    def only_for(self, chosen: Callable[[Indices], Indices]) -> "ReadAhead":
        return ReadAhead(self._hint and partial(_hint_some, self._hint, chosen))

    def announce(self, step: Step) -> None:
        if self._hint is None or self.follows_blocks:
            return
        reads = storage_reads()
        if reads is None or reads != self._reads:
            self._reads, self._pause = reads, 0
        elif self._waited < self._pause:
            self._waited += 1
            return
        else:
            self._pause = min(2 * self._pause + 1, _LONGEST_PAUSE)
        self._waited = 0
        self.hint_at(step)

    def hint_at(self, step: Step) -> None:
        try:
            if hint := self._hint:
                hint(step.indices)
        except (DataError, OSError):
            pass  # the read will report it, when its turn has come
        except Exception as error:  # a hint must never fail a pass
            self._hint = None
            notice(f"The source's read_ahead is no longer called: {describe(error)}")


def _hint_some(
    hint: Callable[[Indices], None], chosen: Callable[[Indices], Indices], indices: Indices
) -> None:
    if len(indices := chosen(indices)):
        hint(indices)
