"""Seeded property tests of the plan: each sample once, equal steps, and resume at any point."""

import random
from collections import Counter

import numpy as np
import pytest

from pipelines import ConfigError
from pipelines.core.ranks import Placement
from pipelines.plan import plan as plan_module
from pipelines.plan.order import BlockShuffled, InOrder, Shuffled
from pipelines.plan.plan import Plan, PlanSettings
from pipelines.plan.selection import Selection
from pipelines.plan.sharding import Contiguous, Interleaved, Unsharded, WholeFiles

TAILS = ["even", "pad", "drop", "uneven"]


STRATEGIES = ["interleaved", "contiguous", "files"]


class Sized:
    def __init__(self, *file_sizes):
        self.file_sizes = file_sizes

    def __len__(self):
        return sum(self.file_sizes)


def plans(source, world, batch_size, sharding=None, tail="even", order=None):
    rules = PlanSettings(3, order or InOrder(), sharding or Interleaved(), tail, batch_size)
    return [Plan(rules, Selection(source), Placement(rank, world)) for rank in range(world)]


def batches(plan, done=0):
    """Each batch as a list of (sample, repeat)."""
    rest = plan.remaining(1, done)
    steps = [
        list(
            zip(
                s.indices.tolist(),
                [0] * len(s.indices) if s.repeats is None else s.repeats.tolist(),
                strict=True,
            )
        )
        for s in rest
    ]
    assert len(steps) == len(rest)
    return steps


def real(ranks):
    return [sample for rank in ranks for batch in rank for sample, repeat in batch if not repeat]


def indices(plan):
    return [[sample for sample, _ in batch] for batch in batches(plan)]


def cases(strategy, tail, count=150):
    rng = random.Random(f"{strategy} {tail}")
    while count:
        source = Sized(
            1, *(rng.choice([0, 1, 3, rng.randrange(40)]) for _ in range(rng.randrange(9)))
        )
        world, batch_size = rng.randint(1, 5), rng.choice([1, 2, 3, 4, 7])
        sharding = {
            "interleaved": Interleaved(),
            "contiguous": Contiguous(world * rng.randint(1, 3)),
            "files": WholeFiles(),
        }[strategy]
        order = rng.choice(
            [InOrder(), Shuffled(), BlockShuffled(rng.randint(1, 5), rng.randint(1, 3))]
        )
        try:
            yield plans(source, world, batch_size, sharding, tail, order)
            count -= 1
        except ConfigError:
            assert tail == "drop"


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(plan_module, "_POSITIONS_AT_A_TIME", 16)


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_ranks_together_get_each_sample_once_in_steps_that_fit_the_tail(strategy, tail):
    for group in cases(strategy, tail):
        size, batch_size = group[0].size, group[0].settings.batch_size
        ranks = [batches(plan) for plan in group]
        sizes = {len(batch) for rank in ranks for batch in rank}
        assert sizes <= set(range(1, batch_size + 1))
        assert (
            len(real(ranks)) == len(set(real(ranks))) == sum(c.delivered for c in group[0].cuts())
        )
        if tail != "drop":
            assert sorted(real(ranks)) == list(range(size))
        if tail != "uneven":
            assert len(set(map(len, ranks))) == 1
        padded = any(repeat for rank in ranks for batch in rank for _, repeat in batch)
        if tail in ("pad", "drop") or padded:
            assert sizes == {batch_size}
        if tail == "even" and padded:
            assert min(len(real([rank])) for rank in ranks) < len(ranks[0])
        if tail == "drop" and strategy != "files":
            assert size - len(real(ranks)) < batch_size * len(group)
        if strategy == "interleaved":
            assert max(map(len, ranks)) <= -(-size // (batch_size * len(group)))


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_going_on_from_any_step_gives_the_remaining_batches(strategy, tail):
    for group in cases(strategy, tail, count=25):
        ranks = [batches(plan) for plan in group]
        steps = max(map(len, ranks))
        assert {plan.remaining(1).done_after(steps) for plan in group} == {None}
        for step in range(0, steps, 1 if steps < 20 else 7):
            (done,) = {plan.remaining(1).done_after(step) for plan in group}
            assert [batches(plan, done) for plan in group] == [rank[step:] for rank in ranks]


@pytest.mark.parametrize("tail", ["even", "pad", "uneven"])
def test_interleaved_changes_ranks_and_batch_size_again_and_again_within_an_epoch(tail):
    rng = random.Random(tail)
    for _ in range(150):
        source, seen, done = Sized(rng.randint(1, 150)), [], 0
        order = rng.choice([Shuffled(), BlockShuffled(4, 3)])
        while done is not None:
            group = plans(source, rng.randint(1, 5), rng.randint(1, 6), tail=tail, order=order)
            steps = rng.randint(0, 4)
            seen += real(batches(plan, done)[:steps] for plan in group)
            done = group[0].remaining(1, done).done_after(steps)
        assert sorted(seen) == list(range(len(source)))


def test_even_splits_the_last_step_or_else_the_last_two():
    def sizes(size, world, batch_size):
        return [[len(b) for b in batches(plan)] for plan in plans(Sized(size), world, batch_size)]

    assert sizes(29, 3, 4) == [[4, 4, 2], [4, 4, 2], [4, 4, 1]]
    assert sizes(25, 3, 4) == [[4, 3, 2], [4, 2, 2], [4, 2, 2]]
    assert sizes(10, 1, 4) == [[4, 4, 2]]


def test_interleaved_gives_rank_r_the_rth_batch_and_none_gives_all():
    assert [indices(plan) for plan in plans(Sized(8), 2, 2)] == [[[0, 1], [4, 5]], [[2, 3], [6, 7]]]
    assert [indices(plan) for plan in plans(Sized(3), 2, 2, Unsharded())] == [[[0, 1], [2]]] * 2


def test_contiguous_takes_a_batch_from_each_range_in_turn():
    (plan,) = plans(Sized(16), 1, 4, Contiguous(2))
    assert indices(plan) == [[0, 1, 2, 3], [8, 9, 10, 11], [4, 5, 6, 7], [12, 13, 14, 15]]
    (plan,) = plans(Sized(16), 1, 4, Contiguous(2), order=Shuffled())
    assert [{sample // 8 for sample in batch} for batch in indices(plan)] == [{0}, {1}, {0}, {1}]
    first, second, *_ = indices(plan)
    assert [sample + 8 for sample in first] != second
    with pytest.raises(ConfigError, match="multiple of 2"):
        plans(Sized(16), 2, 4, Contiguous(3))


def test_files_gives_whole_files_balanced_by_samples():
    source = Sized(50, 10, 0, 20, 30, 40, 30)
    file_of = np.repeat(np.arange(7), source.file_sizes)
    ranks = [real([batches(plan)]) for plan in plans(source, 3, 4, WholeFiles(), order=Shuffled())]
    assert list(map(len, ranks)) == [60, 60, 60]
    owners = Counter(file for rank in ranks for file in set(file_of[rank].tolist()))
    assert set(owners.values()) == {1}


@pytest.mark.parametrize(
    ("shares", "message"),
    [
        ([[range(4)], [range(5, 10)]], "from number 4"),
        ([[range(6)], [range(5, 10)]], "from number 5"),
        ([[range(5)], [range(5, 9)]], "from number 9"),
        ([[range(10)]], "must return 2 lists"),
        ([[range(0, 10, 2)], [range(1, 10, 2)]], "step of 1"),
    ],
)
def test_a_strategy_that_loses_or_repeats_samples_is_refused(shares, message):
    strategy = type("Faulty", (), {"shares": lambda *_: shares})()
    with pytest.raises(ConfigError, match=message):
        plans(Sized(10), 2, 2, strategy)
