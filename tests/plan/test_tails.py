import pytest

from pipelines import ConfigError
from tests.helpers import column, numbers, values


def test_pad_marks_its_repeats_in_every_batch():
    loader = numbers(5, batch_size=2, sharding={"tail": "pad", "rank": 0, "world_size": 2})
    batches = list(loader)
    assert values(batches) == [[0, 1], [4, 0]]
    assert values(batches, "_valid") == [[True, True], [True, False]]
    assert loader.num_samples == 5


def test_even_pads_with_a_notice_where_a_rank_would_get_nothing(capsys):
    (batch,) = numbers(2, batch_size=1, sharding={"rank": 2, "world_size": 3})
    assert batch["_valid"].tolist() == [False]
    assert "_valid" in capsys.readouterr().err


def test_drop_last_leaves_out_the_rest_but_never_everything():
    loader = numbers(10, batch_size=4, drop_last=True)
    assert (column(loader, "value"), loader.num_samples) == (list(range(8)), 8)
    with pytest.raises(ConfigError, match="no steps"):
        list(numbers(3, batch_size=4, drop_last=True))


def test_under_uneven_a_rank_may_have_no_batch_and_still_finishes_its_epoch():
    loader = numbers(2, batch_size=2, sharding={"tail": "uneven", "rank": 1, "world_size": 2})
    assert (len(loader), list(loader), loader.state_dict()["finished"]) == (0, [], True)
