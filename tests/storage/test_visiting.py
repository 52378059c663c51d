import threading
import time

from pipelines.storage.visiting import for_each_file


def test_visits_that_wait_run_side_by_side_and_stay_in_order(virtual_time):
    three_at_once = threading.Barrier(3)

    def visit(number):
        time.sleep(0.0005)
        if number in (320, 640, 960):
            three_at_once.wait(60)
        return number, threading.get_ident()

    numbers, threads = zip(*for_each_file(visit, 1000, "", False), strict=True)
    assert list(numbers) == list(range(1000))
    assert len(set(threads)) > 2


def test_visits_that_do_not_wait_stay_on_this_thread(virtual_time):
    threads = for_each_file(lambda _: threading.get_ident(), 1000, "", False)
    assert set(threads) == {threading.get_ident()}
