from pipelines import register
from pipelines.components.registry import SHARDINGS
from tests.helpers import numbers, values


def test_a_registered_strategy_gets_tails_and_resume(monkeypatch):
    monkeypatch.setattr(SHARDINGS, "factories", dict(SHARDINGS.factories))

    @register.sharding("stripes")
    class Stripes:
        def __init__(self, width: int):
            self.width = width

        def shares(self, source, world_size):
            whole = range(len(source))
            stripes = [whole[start : start + self.width] for start in whole[:: self.width]]
            return [stripes[rank::world_size] for rank in range(world_size)]

    loader = numbers(
        14, batch_size=2, sharding={"type": "stripes", "width": 3, "rank": 1, "world_size": 2}
    )
    assert values(loader) == [[3, 4], [5, 9], [10], [11]]
    loader.seek(0, 2)
    assert values(loader) == [[10], [11]]
