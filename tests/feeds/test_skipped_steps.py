from itertools import chain, islice

import numpy as np
import pytest

from pipelines import ConfigError
from tests.helpers import Arrays, assert_same_batches, loader_of, numbers

SKIPPED = [0, [7, 8], [8, 12], 19, [29, 29]]
LEFT_OUT = {0, 7, 8, 9, 10, 11, 12, 19, 29}


def epochs(loader, stop=4):
    return [batch for _ in range(loader.epoch, stop) for batch in loader]


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 4},
        {"batch_size": 2, "sharding": {"rank": 1, "world_size": 2}},
        {"batch_size": 2, "sharding": {"type": "contiguous", "rank": 1, "world_size": 2}},
        {"batch_size": 4, "workers": 2, "mode": "process"},
        {"batch_size": 2, "pack": 6},
        {"max_tokens": 14},
    ],
)
def test_the_other_steps_and_all_states_stay_as_they_are(options):
    source = Arrays(ids=[np.full(1 + n % 5, n) for n in range(39)])
    options = {"transforms": None if "pack" in options else {"pad": {}}} | options
    plain = loader_of(source, shuffle=True, **options)
    every = epochs(plain)
    with loader_of(source, shuffle=True, skip_steps=SKIPPED, **options) as loader:
        lengths, batches = zip(*((len(loader), list(loader)) for _ in range(4)), strict=True)
        assert lengths == tuple(map(len, batches))
        assert_same_batches(
            list(chain(*batches)), [b for n, b in enumerate(every) if n not in LEFT_OUT]
        )
        for stop in (5, 7, 8):  # before a gap, at its start, and within it
            plain.set_epoch(0)
            list(islice(plain, stop))
            loader.load_state_dict(plain.state_dict())
            expected = [b for n, b in enumerate(every) if n >= stop and n not in LEFT_OUT]
            assert_same_batches(epochs(loader), expected)


def test_they_are_named_and_not_read(capsys):
    source = Arrays(n=range(100))
    assert len(list(loader_of(source, batch_size=10, skip_steps=[[2, 8]]))) == 3
    assert source.asked == [*range(20), *range(90, 100)]
    assert "leaves out steps 2 to 8" in capsys.readouterr().err


def test_a_run_that_resumes_says_where_it_is(capsys):
    loader = numbers(10, batch_size=1, skip_steps=[[2, 3], 17])
    loader.seek(1, 4)
    assert len(list(loader)) == 5
    assert "goes on at step 14, after steps 2 to 3." in capsys.readouterr().err


def test_a_preview_shows_a_skipped_step(act):
    how = "source=synthetic", "loader.batch_size=1", "loader.skip_steps=[7]"
    assert "Sample 7" in act(*how, "action=preview", "action.step=7")


def test_evaluation_keeps_every_step():
    assert len(list(numbers(10, batch_size=1, split="val", skip_steps=[3]))) == 10


def test_a_stream_and_a_backward_range_are_refused():
    with pytest.raises(ConfigError, match="skip_steps plans ahead"):
        loader_of(lambda: iter([{"n": 1}]), skip_steps=[3])
    with pytest.raises(ConfigError, match="from 5 back to 3"):
        numbers(10, skip_steps=[[5, 3]])
