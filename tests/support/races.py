"""Makes a race certain, where a pause would only make it likely."""

import threading
from contextlib import contextmanager

from pipelines.testing import findings


class Race:
    """The first call on each thread of a check runs in step with those of the other threads."""

    def __init__(self):
        self._barrier, self._arrived = threading.Barrier(findings.THREADS), set()

    @contextmanager
    def all_have_written(self):
        thread = threading.current_thread()
        takes_part = thread is not threading.main_thread() and thread not in self._arrived
        if takes_part:
            self._arrived.add(thread)
            self._barrier.wait(60)
        yield
        if takes_part:
            self._barrier.wait(60)

    def __reduce__(self):
        return Race, ()
