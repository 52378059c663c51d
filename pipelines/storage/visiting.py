"""Visits many files in order, side by side where each visit waits on storage."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from pipelines.core.progress import bar
from pipelines.core.retrying import retried

T = TypeVar("T")

_FILES_AT_A_TIME = 64
_SLOW_SECONDS_A_FILE = 150e-6
_THREADS_FOR_SLOW_FILES = 32
THREADS_FOR_REMOTE_FILES = 64


def for_each_file(
    visit: Callable[[int], T],
    count: int,
    label: str,
    progress: bool,
    any_rank: bool = False,
    remote: bool = False,
) -> Iterator[T]:
    """`visit` for 0..count-1 in order, with a progress bar.

    Threads only slow down visits that the page cache answers, so they start when visits wait.
    """

    def visit_all(numbers: range) -> list[T]:
        return retried(lambda: [visit(number) for number in numbers])

    numbers = range(count)
    groups = (numbers[at : at + _FILES_AT_A_TIME] for at in numbers[::_FILES_AT_A_TIME])
    with bar(label, unit="files", total=count, shown=progress, any_rank=any_rank) as counter:
        if remote:
            for result in side_by_side(partial(retried, visit), numbers, THREADS_FOR_REMOTE_FILES):
                yield result
                counter.update()
            return
        slow_in_a_row = 0
        for group in groups:
            started = time.perf_counter() - time.thread_time()
            yield from visit_all(group)
            counter.update(len(group))
            waited = time.perf_counter() - time.thread_time() - started
            slow_in_a_row = slow_in_a_row + 1 if waited > _SLOW_SECONDS_A_FILE * len(group) else 0
            if slow_in_a_row == 3:
                break
        with thread_pool(_THREADS_FOR_SLOW_FILES) as pool:
            for results in pool.map(visit_all, groups):
                yield from results
                counter.update(len(results))


def side_by_side(visit: Callable[[int], T], numbers: range, threads: int) -> Iterator[T]:
    """In order, and never far ahead of the caller."""
    running = deque[Future[T]]()
    with thread_pool(threads) as pool:
        for number in numbers:
            running.append(pool.submit(visit, number))
            if len(running) >= 2 * threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """After an error or an interrupt, the calls that have not begun are dropped."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
