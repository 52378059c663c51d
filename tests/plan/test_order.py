"""The orders are permutations, and cannot be told from uniform ones by these statistics."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest

from pipelines.core.hashing import key_of
from pipelines.plan.order import BlockShuffled, Shuffled

AWKWARD = [1, 2, 3, 7, 1023, 1024, 1025, 1057, 4099, 65_536, 65_537, 100_003]


def shuffled(size, number, positions=None, order=None):
    positions = np.arange(size) if positions is None else positions
    return (order or Shuffled()).arrange(positions, size, key_of(0, number, 0))


def deviations_from_uniform(counts):
    """Pearson's statistic, in standard deviations from its mean."""
    counts = np.ravel(counts)
    statistic = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    return (statistic - (len(counts) - 1)) / math.sqrt(2 * (len(counts) - 1))


@pytest.mark.parametrize(
    "order", [Shuffled(), BlockShuffled(64, 20), BlockShuffled(7, 150)], ids=str
)
@pytest.mark.parametrize("size", AWKWARD)
def test_an_order_is_a_permutation_that_can_be_asked_in_parts(size, order):
    whole = shuffled(size, 0, order=order)
    assert np.array_equal(np.sort(whole), np.arange(size))
    some = np.arange(size)[::-3]
    assert np.array_equal(shuffled(size, 0, some, order), whole[some])


@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_all_orders_of_a_few_samples_are_equally_likely(size):
    seen = Counter(tuple(shuffled(size, number).tolist()) for number in range(4000))
    counts = [seen[order] for order in itertools.permutations(range(size))]
    assert deviations_from_uniform(counts) < 4


@pytest.mark.parametrize("size", [1025, 1089, 1500])
def test_a_position_holds_any_value_and_its_neighbours_tell_nothing(size):
    width = math.isqrt(size - 1) + 1
    positions = np.array([0, 1, width, size - 1])
    drawn = np.array([shuffled(size, number, positions) for number in range(6000)])
    for values in drawn.T:
        assert abs(deviations_from_uniform(np.bincount(values, minlength=size))) < 4
    for other in drawn.T[1:]:
        gaps = np.bincount((other - drawn[:, 0]) % size, minlength=size)[1:]
        assert abs(deviations_from_uniform(gaps)) < 4


@pytest.mark.parametrize("size", [65_537, 10**6, 10**11, 2**62 + 1])
def test_within_one_order_values_follow_neither_position_nor_predecessor(size):
    count = 65_536
    values = shuffled(size, 0, np.arange(count))
    assert len(set(values.tolist())) == count
    coarse, fine = (values / size * 16).astype(int), values % 16
    early, beat = np.arange(count) * 16 // count, np.arange(count) % 16
    next_epoch = (shuffled(size, 1, np.arange(count)) / size * 16).astype(int)
    pairs = [
        (early, coarse),
        (beat, fine),
        (coarse[1:], coarse[:-1]),
        (fine[1:], fine[:-1]),
        (coarse, next_epoch),
    ]
    for first, second in pairs:
        assert deviations_from_uniform(np.bincount(first * 16 + second, minlength=256)) < 4


def test_orders_have_as_many_fixed_points_and_unbroken_pairs_as_chance_gives():
    orders = np.array([shuffled(1100, number) for number in range(1000)])
    assert 0.88 < (orders == np.arange(1100)).sum(axis=1).mean() < 1.12
    assert 0.88 < (np.diff(orders) == 1).sum(axis=1).mean() < 1.12


def test_a_block_shuffle_reads_few_runs_at_a_time_and_other_ones_each_epoch():
    order, size = BlockShuffled(100, 8), 100_037
    starts = []
    for number in range(2):
        windows = np.sort(shuffled(size, number, order=order)[:100_000].reshape(-1, 800))
        runs = (np.diff(windows) > 1).sum(axis=1) + 1
        assert 5 <= runs.min() <= runs.max() <= 9
        starts.append(set(windows[:, 1:][np.diff(windows) > 1].tolist()))
    assert not starts[0] & starts[1]


def test_under_a_block_shuffle_any_sample_can_come_first_or_last():
    ends = np.array(
        [shuffled(103, n, np.array([0, 102]), BlockShuffled(10, 3)) for n in range(2000)]
    )
    for values in ends.T:
        assert deviations_from_uniform(np.bincount(values, minlength=103)) < 4
