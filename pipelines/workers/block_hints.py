"""Has whole blocks of local files fetched before the steps that read them row by row."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from pipelines.batch.read_ahead import ReadAhead
from pipelines.core.protocols import Indices
from pipelines.core.steps import Batches, Need, Step
from pipelines.system.usage import storage_reads
from pipelines.workers.threads import ThreadPool

_FEWEST_BLOCKS_AHEAD, _MOST_BLOCKS_AHEAD = 32, 48
# Working out a hint takes the GIL from the reads dozens of times, however short it is.
_BLOCKS_A_HINT = 16
_MOST_BLOCKS_A_STEP = 512
_SECONDS_BETWEEN_LOOKS, _QUIET_SECONDS = 0.01, 5.0


class BlockHints:
    """On a thread, since the system makes room for a block before it returns.

    Data that is in memory needs none, so they rest while this process reads nothing from storage.
    """

    def __init__(self, read_ahead: ReadAhead, blocks: Iterator[Need]) -> None:
        self._read_ahead, self._blocks = read_ahead, blocks
        self._thread: ThreadPool | None = None
        self._first_steps: deque[int] = deque()
        """Of the blocks that have been hinted at, and that no step has come to yet."""
        self._reads, self._next_look, self._wanted_until = storage_reads(), 0.0, 0.0

    def run(self, execute: Callable[[Iterator[Step]], Batches], steps: Iterator[Step]) -> Batches:
        try:
            yield from execute(self._ahead_of(steps))
        finally:
            self.stop()

    def stop(self) -> None:
        """A later step would start them again."""
        self._read_ahead.follows_blocks, thread, self._thread = False, self._thread, None
        if thread:
            thread.close()

    def _ahead_of(self, steps: Iterator[Step]) -> Iterator[Step]:
        for number, step in enumerate(steps):
            self._read_ahead.follows_blocks = is_wanted = self._is_wanted()
            if is_wanted:
                self._top_up(number)
            yield step

    def _is_wanted(self) -> bool:
        if (now := time.monotonic()) >= self._next_look:
            reads, self._next_look = storage_reads(), now + _SECONDS_BETWEEN_LOOKS
            if reads is None or reads != self._reads:
                self._reads, self._wanted_until = reads, now + _QUIET_SECONDS
        return now < self._wanted_until

    def _top_up(self, step: int) -> None:
        ahead = self._first_steps
        while ahead and ahead[0] <= step:
            ahead.popleft()
        if len(ahead) >= _FEWEST_BLOCKS_AHEAD:
            return
        wanted = []
        for block in islice(self._blocks, _MOST_BLOCKS_A_STEP):
            if block.last_step >= step:
                wanted.append(block.indices)
            if block.first_step > step:
                ahead.append(block.first_step)
            if len(ahead) >= _MOST_BLOCKS_AHEAD:
                break
        for first in range(0, len(wanted), _BLOCKS_A_HINT):
            self._hint_at(np.concatenate(wanted[first : first + _BLOCKS_A_HINT]))

    def _hint_at(self, indices: Indices) -> None:
        self._thread = self._thread or ThreadPool(self._read_ahead.hint_at, 1)
        self._thread.submit(Step(0, indices))
        self._thread.forget_finished()
