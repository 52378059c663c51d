from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from pipelines.core.ranks import Placement
from pipelines.plan.lanes import InLanes
from pipelines.plan.mixture import MixtureInBlocks
from pipelines.plan.plan import Plan, PlanSettings
from pipelines.plan.row_groups import RowGroups
from pipelines.plan.selection import Selection, SizeOnly
from pipelines.plan.sharding import Interleaved
from pipelines.plan.shares import InTurn, Joined
from pipelines.plan.subsets import Members, split
from tests.helpers import column, numbers

ROWS, ROW_BYTES = 250_000, 4096  # a gigabyte
ORDER = InLanes.for_data(ROWS, ROWS * ROW_BYTES)


def remaining(selection, ranks, rank, batch_size, order=ORDER, tail="even", epoch=0, done=0):
    settings = PlanSettings(0, order, Interleaved(), tail, batch_size)
    return Plan(settings, selection, Placement(rank, ranks)).remaining(epoch, done)


def read_by(*arguments, **options):
    return np.concatenate([step.indices for step in remaining(*arguments, **options)])


def whole():
    return Selection(SizeOnly(ROWS))


def subset():
    return Selection(SizeOnly(ROWS), split(ROWS, (0, 0.9), seed=0))


def mixture(weights=(3, 1, 1), size=ROWS, order=ORDER):
    edges = [range(150_000), range(150_000, 200_000), range(200_000, ROWS)]
    groups = list(map(Members.between, edges))
    return MixtureInBlocks(whole(), groups, list(weights), size, order, seed=0)


@pytest.mark.parametrize("size", [1, 2, 255, 256, 257, 1000, 70_001])
@pytest.mark.parametrize("block", [1, 3, 64, 10**6])
def test_the_order_is_a_permutation(size, block):
    order = InLanes(block).arrange(np.arange(size), size, key=7)
    assert np.array_equal(np.sort(order), np.arange(size))


@pytest.mark.parametrize("size", [50, 600, 100_000])
def test_each_epoch_has_another_order(size):
    first, second = (InLanes(10**6).arrange(np.arange(size), size, key) for key in (1, 2))
    assert (first == second).mean() < 0.1


def test_the_order_never_changes():
    assert ORDER.block == 122
    assert ORDER.arrange(np.array([0, 1, 256, 249_999]), ROWS, key=5).tolist() == [
        90022,
        98557,
        89921,
        19936,
    ]
    assert read_by(mixture(), 3, 1, 4, epoch=2)[:4].tolist() == [188541, 127449, 187780, 105796]


def test_a_batch_mixes_samples_from_all_over_the_data():
    batch = next(iter(remaining(whole(), 1, 0, 256))).indices
    assert len(set((batch // ORDER.block).tolist())) > 240
    assert len(set((batch * 10 // ROWS).tolist())) == 10


@pytest.mark.parametrize("selection", [whole, subset, mixture])
@pytest.mark.parametrize(("ranks", "batch_size"), [(2, 128), (3, 86), (8, 33), (64, 4), (64, 5)])
def test_each_rank_needs_little_more_than_its_share(selection, ranks, batch_size):
    selection, needed, read = selection(), 0, []
    for rank in range(ranks):
        own = read_by(selection, ranks, rank, batch_size)
        blocks = list(remaining(selection, ranks, rank, batch_size).blocks())
        announced = np.concatenate([block.indices for block in blocks])
        assert np.isin(own, announced).all()
        needed += len(announced)
        read.append(own)
    assert len(set(np.concatenate(read).tolist())) == sum(map(len, read)) == len(selection)
    assert needed < 1.1 * len(selection)


def test_a_block_is_announced_for_all_the_steps_that_read_it():
    rest = remaining(whole(), 3, 1, 100, done=12_345)
    span = {}
    for block in rest.blocks():
        span |= dict.fromkeys(block.indices.tolist(), (block.first_step, block.last_step))
    for number, step in enumerate(rest):
        assert all(span[at][0] <= number <= span[at][1] for at in step.indices.tolist())


@pytest.mark.parametrize("size", [ROWS, 256 * 8 * ORDER.block])
def test_lanes_need_new_blocks_in_turn(size):
    blocks = remaining(Selection(SizeOnly(size)), 1, 0, 256).blocks()
    new_in_step = Counter(block.first_step for block in blocks)
    assert new_in_step.pop(0) == 256
    assert max(new_in_step.values()) < 16


def test_the_first_blocks_are_announced_in_the_order_of_their_ends():
    ends = [block.last_step for block in islice(remaining(whole(), 1, 0, 256).blocks(), 256)]
    assert ends == sorted(ends)


def test_a_mixture_keeps_its_weights_and_goes_through_each_source_before_it_repeats():
    mixed, seen = mixture(weights=(1, 1, 2), size=100_000), Counter()
    for epoch in range(3):
        indices = read_by(mixed, 1, 0, 4096, epoch=epoch)
        drawn = np.histogram(indices, [0, 150_000, 200_000, ROWS])[0]
        assert drawn.tolist() == [25_000, 25_000, 50_000]
        seen.update(indices.tolist())
    assert {seen[index] for index in range(150_000)} == {0, 1}
    assert {seen[index] for index in range(150_000, 200_000)} == {1, 2}
    assert {seen[index] for index in range(200_000, ROWS)} == {3}


@pytest.mark.parametrize("tail", ["even", "uneven", "pad"])
def test_a_state_resumes_on_another_number_of_ranks(tail):
    def loader(rank, ranks):
        sharding = {"rank": rank, "world_size": ranks, "tail": tail}
        return numbers(3001, shuffle=True, shuffle_block="auto", batch_size=50, sharding=sharding)

    seen = []
    for rank in range(2):
        batches = iter(first := loader(rank, 2))
        seen += column([next(batches) for _ in range(7)], "value")
    for rank in range(3):
        (second := loader(rank, 3)).load_state_dict(first.state_dict())
        for batch in second:
            seen += batch["value"][batch.get("_valid", slice(None))].tolist()
    assert sorted(seen) == list(range(3001))


# About 800 of unequal sizes. The three sources of `mixture` begin at edges.
EDGES = np.union1d(np.arange(0, ROWS + 1, 1000), np.arange(0, ROWS, 431))
BY_GROUP = replace(ORDER, row_groups=(RowGroups(EDGES),))


def grouped_mixture():
    parts = np.split(EDGES, EDGES.searchsorted([150_000, 200_000]))
    ends = 150_000, 200_000, ROWS
    row_groups = [RowGroups(np.append(part, end)) for part, end in zip(parts, ends, strict=True)]
    return mixture(order=replace(ORDER, row_groups=tuple(row_groups)))


def groups_of(indices):
    return set(EDGES.searchsorted(indices, "right").tolist())


def test_the_order_by_row_group_never_changes():
    assert str(BY_GROUP) == "shuffle_block=auto(122, by row group)"
    assert BY_GROUP.arrange(np.array([0, 1, 256, 249_999]), ROWS, key=5).tolist() == [
        62057,
        69700,
        62044,
        132050,
    ]
    assert read_by(grouped_mixture(), 3, 1, 4, epoch=2)[:4].tolist() == [
        34973,
        248854,
        28216,
        168364,
    ]


@pytest.mark.parametrize("selection", [whole, subset, grouped_mixture])
@pytest.mark.parametrize(("ranks", "batch_size"), [(2, 128), (3, 86), (8, 33), (64, 4)])
def test_each_rank_needs_little_more_than_its_share_of_row_groups(selection, ranks, batch_size):
    selection = selection()
    read = [read_by(selection, ranks, rank, batch_size, BY_GROUP) for rank in range(ranks)]
    assert len(set(np.concatenate(read).tolist())) == sum(map(len, read)) == len(selection)
    cut_by_runs = 0 if selection.is_fixed else len(EDGES) // 16
    assert sum(len(groups_of(own)) for own in read) < len(EDGES) + cut_by_runs + 5 * ranks


@pytest.mark.parametrize("selection", [whole, subset])
def test_a_lane_never_goes_back_to_a_row_group(selection):
    order = read_by(selection(), 1, 0, 256, BY_GROUP)
    lanes = EDGES.searchsorted(order[: len(order) // 256 * 256], "right").reshape(-1, 256).T
    assert all(np.count_nonzero(np.diff(lane)) + 1 == len(set(lane)) for lane in lanes)


def test_a_single_row_group_is_shuffled_as_a_whole():
    order = replace(ORDER, row_groups=(RowGroups(np.array([0, ROWS])),))
    lane = order.arrange(np.arange(0, ROWS, 256), ROWS, key=1)[:100]
    assert len(set((lane * 10 // ROWS).tolist())) == 10


@pytest.mark.parametrize("in_turn", [False, True])
def test_a_share_of_ranges_that_cut_row_groups_has_each_sample_once(in_turn):
    ranges = [range(9000, 9700), range(50, 2050), range(3000, 3000), range(4000, 5000)]
    share = InTurn(ranges, BY_GROUP, 32) if in_turn else Joined(ranges, BY_GROUP)
    found = share.samples(np.arange(share.size), key=3).tolist()
    assert sorted(found) == sorted(index for part in ranges for index in part) != found


def test_of_very_many_row_groups_neighbours_stay_together():
    size = 10 * 40_003
    groups = RowGroups(np.arange(0, size + 1, 10)).shuffled(np.arange(size), key=2)
    assert np.array_equal(np.sort(groups), np.arange(size))
    assert (groups[:170:80] // 10).tolist() == [1728, 1736, 368]
