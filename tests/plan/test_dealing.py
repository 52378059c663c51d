import pytest

from tests.helpers import loader_of, values


@pytest.mark.parametrize(("tail", "batch_size"), [("pad", 2), ("even", 1)])
def test_a_stream_resumed_before_its_last_step_is_padded_as_an_unbroken_one(tail, batch_size):
    def make():
        sharding = {"tail": tail, "rank": 1, "world_size": 4}
        return loader_of(
            lambda: ({"value": n} for n in range(9)), None, sharding, batch_size=batch_size
        )

    unbroken, resumed = values(make()), make()
    resumed.seek(0, len(unbroken) - 1)
    assert values(resumed) == unbroken[-1:]
