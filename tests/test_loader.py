import json
import pickle

import pytest
import torch

import pipelines
from pipelines import ConfigError
from tests.helpers import Arrays, assert_same_batches, column, loader_of, values
from tests.support.loaders import shuffled


def test_a_loader_can_be_pickled_in_the_middle_of_a_pass():
    loader = pipelines.load("dataset=en_hi", "loader.mode=thread")
    next(iter(loader))
    copy = pickle.loads(pickle.dumps(loader))
    assert_same_batches(list(copy), list(loader))


def epoch(number, **options):
    loader = shuffled(**options)
    loader.set_epoch(number)
    return values(loader)


def state_after(loader, steps):
    batches = iter(loader)
    for _ in range(steps):
        next(batches)
    return json.loads(json.dumps(loader.state_dict()))


def test_each_pass_is_the_next_epoch_and_seeds_differ():
    loader = shuffled()
    assert loader.epoch == 0
    assert [values(loader), values(loader)] == [epoch(0), epoch(1)]
    assert loader.epoch == 2
    assert epoch(0) != epoch(1) != epoch(0, seed=1) != epoch(0)


def test_an_iterator_does_nothing_until_next_and_then_ends_earlier_ones():
    loader = shuffled()
    first, second = iter(loader), iter(loader)
    assert loader.epoch == 0
    assert next(second)["value"].tolist() == epoch(0)[0]
    assert next(first)["value"].tolist() == epoch(1)[0]
    assert list(second) == []
    assert values(first) == epoch(1)[1:]


@pytest.mark.parametrize(("mode", "workers"), [("auto", 0), ("thread", 3), ("process", 2)])
@pytest.mark.parametrize("steps", range(5))
def test_a_state_is_after_the_last_batch_handed_out_however_far_workers_are(steps, mode, workers):
    state = state_after(shuffled(mode=mode, workers=workers), steps)
    assert len(json.dumps(state)) < 1000
    loader = shuffled()
    loader.load_state_dict(state)
    assert (loader.state_dict(), loader.epoch, len(loader)) == (state, 0, 5)
    assert [values(loader), values(loader)] == [epoch(0)[steps:], epoch(1)]


@pytest.mark.parametrize("exhausted", [False, True])
def test_restored_at_the_end_of_an_epoch_is_the_next_unless_set_epoch_says_so(exhausted):
    saver = shuffled()
    state = (values(saver) and saver.state_dict()) if exhausted else state_after(saver, 5)
    for asked, passes in (
        (None, [epoch(1)]),
        (0, [[], epoch(1)]),
        (1, [epoch(1)]),
        (4, [epoch(4)]),
    ):
        loader = shuffled()
        loader.load_state_dict(state)
        assert loader.epoch == 1
        if asked is not None:
            loader.set_epoch(asked)
        assert [values(loader) for _ in passes] == passes


def test_set_epoch_keeps_a_restored_position_for_one_pass_only():
    loader = shuffled()
    iter(loader)
    loader.load_state_dict(state_after(shuffled(), 2))
    batches = iter(loader)
    loader.sampler.set_epoch(0)
    assert values(batches) == epoch(0)[2:]
    loader.set_epoch(0)
    assert values(loader) == epoch(0)
    assert loader.batch_sampler is None
    assert not isinstance(loader, torch.utils.data.DataLoader)


def test_seek_reads_nothing_before_its_step():
    source = Arrays(value=list(range(20)))
    loader = loader_of(source, batch_size=4, shuffle=True)
    loader.seek(3, 2)
    loader.set_epoch(3)
    loader.load_state_dict(loader.state_dict())
    assert (loader.epoch, values(loader)) == (3, epoch(3)[2:])
    assert source.asked == [sample for batch in epoch(3)[2:] for sample in batch]
    loader.seek(3, 5)
    assert loader.epoch == 4
    for arguments in ((0, 6), (0, -1), (0.5, 0)):
        with pytest.raises(ConfigError):
            loader.seek(*arguments)


@pytest.mark.parametrize("sharding", ["interleaved", "contiguous"])
@pytest.mark.parametrize("block", [None, 4096])
def test_step_one_hundred_million_of_a_huge_source_is_reached_directly(sharding, block):
    def huge():
        place = {"type": sharding, "rank": 1, "world_size": 3}
        return shuffled(10**11, batch_size=256, sharding=place, shuffle_block=block)

    saver, loader = huge(), huge()
    saver.seek(2, 10**8)
    batches = iter(saver)
    next(batches)
    loader.load_state_dict(saver.state_dict())
    assert_same_batches([next(iter(loader))], [next(batches)])


def ranks(world, size=103, sharding=None, **options):
    places = [{**(sharding or {}), "rank": rank, "world_size": world} for rank in range(world)]
    return [shuffled(size, sharding=place, **options) for place in places]


def test_four_ranks_of_six_resume_as_three_ranks_of_five():
    before, after = ranks(4, batch_size=6), ranks(3, batch_size=5)
    seen = [n for it in map(iter, before) for _ in range(2) for n in next(it)["value"].tolist()]
    assert all(loader.state_dict() == before[0].state_dict() for loader in before)
    for loader in after:
        loader.load_state_dict(before[0].state_dict())
    rest = [list(loader) for loader in after]
    assert list(map(len, rest)) == [4, 4, 4]
    assert sorted(seen + [n for rank in rest for n in column(rank, "value")]) == list(range(103))


@pytest.mark.parametrize(
    ("world", "batch_size", "kind"),
    [(3, 4, "contiguous"), (2, 5, "contiguous"), (2, 4, "interleaved")],
)
def test_contiguous_changes_layout_only_between_epochs(world, batch_size, kind):
    saver = ranks(2, sharding={"type": "contiguous"})[0]
    loader = ranks(world, sharding={"type": kind}, batch_size=batch_size)[0]
    with pytest.raises(ConfigError, match="another layout"):
        loader.load_state_dict(state_after(saver, 2))
    loader.load_state_dict(state_after(saver, len(saver)))
    assert loader.epoch == 2


def test_random_crops_go_on_as_in_an_unbroken_run():
    def pictures():
        return pipelines.load(
            "dataset=images", "transforms.random_crop.size=32", "loader.batch_size=48"
        )

    loader = pictures()
    loader.load_state_dict(state_after(pictures(), 2))
    assert_same_batches(list(loader), list(pictures())[2:])
