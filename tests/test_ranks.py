import json

import pytest
import torch
from helpers import ROOT, column, numbers, succeeded, torchrun, values
from tqdm import tqdm

import pipelines
from pipelines import ConfigError, register
from pipelines.components.registry import SHARDINGS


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


def test_tqdm_knows_the_total_and_progress_true_draws_the_epoch(capsys):
    assert tqdm(numbers(100), disable=True).total == 4
    list(numbers(100, progress=True))
    assert "Epoch 0: 100%" in capsys.readouterr().err


def test_torchrun_shows_one_bar_and_one_summary_and_indexes_once(cache):
    result = torchrun(ROOT / "run.py", "dataset=en_hi", "action.json=true")
    summary = json.loads(succeeded(result))
    alone = pipelines.load("dataset=en_hi")
    assert (summary["samples"], summary["ranks"]) == (alone.num_samples, 2)
    for once in ("Epoch 0:   0%", "Indexing source:   0%", "Indexing target:   0%", "sample data"):
        assert result.stderr.count(once) == 1


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize("option", [{"pin_memory": True}, {"device": "cuda"}])
def test_without_a_gpu_batches_stay_on_the_cpu_with_one_notice(option, capsys):
    loader = numbers(4, **option)
    assert values(loader) == values(loader) == [[0, 1, 2, 3]]
    assert capsys.readouterr().err.count(f"loader.{next(iter(option))}") == 1


def test_batches_move_to_the_device_also_inside_a_custom_collates_structure():
    config = {"source": {"type": "synthetic"}, "loader": {"device": "meta", "workers": 0}}
    assert next(iter(pipelines.build(config)))["value"].is_meta
    batch = next(iter(pipelines.build(config, collate=lambda _: ({"x": torch.ones(1)}, ["text"]))))
    assert (batch[0]["x"].is_meta, batch[1]) == (True, ["text"])
    with pytest.raises(ConfigError, match=r"loader\.device"):
        numbers(4, device="gpu")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_batches_copied_on_a_side_stream_arrive_intact():
    assert next(iter(numbers(4, pin_memory=True)))["value"].is_pinned()
    total, busy = 0, torch.ones(4096, 4096, device="cuda")
    for batch in numbers(10**7, batch_size=10**5, device="cuda"):
        busy @ busy
        total += batch["value"].sum()
    assert total.item() == 10**7 * (10**7 - 1) // 2
