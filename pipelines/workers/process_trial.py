"""Tries processes, once, where threads queue for the GIL.

Whether they gain more than they spend on sending batches shows only by trying.
"""

from pipelines.core.work import Work
from pipelines.system.cores import usable_cores
from pipelines.workers.mode_choice import Choice, may_fork
from pipelines.workers.pace import Pace

_REASON = "threads queue for the GIL"
# For each second on the processor. Two threads that decode photographs stay below 1,000.
_MANY_SLEEPS = 1500
_WINDOWS_TO_JUDGE, _CLEARLY_SLOWER = 2, 1.1


class ProcessTrial:
    def __init__(self) -> None:
        self._seconds_on_threads, self._windows = 0.0, 0

    def reconsider(self, choice: Choice, work: Work, pace: Pace) -> Choice:
        """As `mode_choice.reconsider`."""
        seconds = pace.loading + pace.training
        if choice.reason == _REASON and self._windows < _WINDOWS_TO_JUDGE:
            self._windows += 1
            if seconds > _CLEARLY_SLOWER * self._seconds_on_threads:
                return Choice("thread", choice.workers, "processes were slower")
        elif not self._windows and work is Work.NATIVE and _are_queueing(choice, pace):
            self._seconds_on_threads = seconds
            return Choice("process", choice.workers, _REASON)
        return choice


def _are_queueing(choice: Choice, pace: Pace) -> bool:
    """Threads that keep a core busy, and yet sleep time and again, though not for storage."""
    if choice.mode != "thread" or pace.reads_storage or pace.loading < pace.training:
        return False
    is_busy = pace.process_cpu > 0.9 * (pace.loading + pace.training)
    sleeps_often = pace.sleeps > _MANY_SLEEPS * pace.process_cpu
    return is_busy and sleeps_often and 1 < choice.workers <= usable_cores() and may_fork()
