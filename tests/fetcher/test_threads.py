import threading
import time
from queue import Empty

import pytest

from pipelines.fetcher.threads import Outcomes, Permits, Threads


def test_a_map_keeps_the_order_and_raises_at_the_place_of_a_failure():
    results = Threads().map(lambda number: 6 // number, [1, 2, 3, 0, 6], width=3)
    assert [next(results) for _ in range(3)] == [6, 3, 2]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_each_keeps_the_order_and_begins_nothing_after_a_failure():
    threads, begun = Threads(), []
    assert threads.each(str, range(5000), width=16) == list(map(str, range(5000)))

    def divide(number):
        begun.append(number)
        time.sleep(0.01 * bool(number))
        return 1 / number

    with pytest.raises(ZeroDivisionError):
        threads.each(divide, range(1000), width=4)
    time.sleep(0.3)
    assert len(begun) < 20


def test_a_stuck_call_does_not_hold_up_the_next():
    threads, outcomes, freed = Threads(), Outcomes(), threading.Event()
    threads.start(freed.wait, outcomes)
    with pytest.raises(Empty):
        outcomes.first(timeout=0.01)
    threads.start(lambda: "second", outcomes)
    assert outcomes.first() == "second"
    freed.set()


def test_no_more_permits_are_taken_than_there_are():
    permits = Permits(2)
    assert [permits.take(timeout=0) for _ in range(3)] == [True, True, False]
    permits.give()
    assert permits.take(timeout=0)
