from concurrent.futures import ThreadPoolExecutor

from pipelines.fetcher.requests import Counts


def test_each_amount_is_taken_once_while_other_threads_add():
    counts, taken = Counts(), 0
    with ThreadPoolExecutor(8) as pool:
        for _ in pool.map(lambda _: counts.add(requests=1), range(5000)):
            taken += counts.taken().get("requests", 0)
    assert taken == 5000
    assert counts.taken() == {}
