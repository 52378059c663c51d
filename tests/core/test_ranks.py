import pytest

from pipelines import ConfigError
from tests.helpers import numbers, values


def test_the_rank_is_found_at_use_not_at_building(monkeypatch):
    loader = numbers(16, batch_size=2)
    assert len(loader) == 8
    loader.seek(0, 2)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert (len(loader), values(loader)) == (4, [[10, 11], [14, 15]])
    assert len(numbers(16, batch_size=2, sharding={"rank": 0, "world_size": 1})) == 8


@pytest.mark.parametrize("place", [{"rank": 2, "world_size": 2}, {"world_size": 2}, {"rank": 1}])
def test_an_impossible_rank_is_refused(place):
    with pytest.raises(ConfigError, match=r"sharding\.rank"):
        len(numbers(8, sharding=place))
