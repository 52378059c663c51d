"""Visits many files in order, side by side where each visit waits on storage."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from pipelines.core.progress import bar
from pipelines.core.retrying import retried

T = TypeVar("T")

_FILES_AT_A_TIME = 64
_SLOW_SECONDS_A_FILE = 150e-6
_THREADS_FOR_SLOW_FILES = 32


def for_each_file(
    visit: Callable[[int], T], count: int, label: str, progress: bool, any_rank: bool = False
) -> Iterator[T]:
    """`visit` for 0..count-1 in order, with a progress bar.

    Threads only slow down visits that the page cache answers, so they start when visits wait.
    """

    def visit_all(numbers: range) -> list[T]:
        return retried(lambda: [visit(number) for number in numbers])

    numbers = range(count)
    groups = (numbers[at : at + _FILES_AT_A_TIME] for at in numbers[::_FILES_AT_A_TIME])
    with bar(label, unit="files", total=count, shown=progress, any_rank=any_rank) as counter:
        slow_in_a_row = 0
        for group in groups:
            started = time.perf_counter() - time.thread_time()
            yield from visit_all(group)
            counter.update(len(group))
            waited = time.perf_counter() - time.thread_time() - started
            slow_in_a_row = slow_in_a_row + 1 if waited > _SLOW_SECONDS_A_FILE * len(group) else 0
            if slow_in_a_row == 3:
                break
        pool = ThreadPoolExecutor(_THREADS_FOR_SLOW_FILES)
        try:
            for results in pool.map(visit_all, groups):
                yield from results
                counter.update(len(results))
        finally:
            pool.shutdown(cancel_futures=True)
