import random

import numpy as np
import pytest

from pipelines.plan.schedule import DrawSchedule, Quotas, Stage


def draw_stages(rng):
    groups, starts = rng.randint(1, 9), [0, *sorted(rng.sample(range(400), 3))]
    weights = (
        [rng.choice([0, 1, 3, 50, 2**33]) for _ in range(groups - 1)] + [rng.randint(1, 9)]
        for _ in starts
    )
    return list(map(Stage, starts, weights))


@pytest.mark.parametrize("jitter", [None, 12345])
def test_each_group_counts_on_from_stage_to_stage(jitter):
    for seed in range(20):
        stages = draw_stages(random.Random(seed))
        schedule = DrawSchedule(stages, jitter)
        groups, turns = schedule[np.arange(500)]
        for group in set(groups.tolist()):
            assert turns[groups == group].tolist() == list(range((groups == group).sum()))
        for draw in (0, 1, 77, stages[2].at, 499):
            counts = np.bincount(groups[:draw], minlength=len(stages[0].weights))
            assert schedule.turns_before(draw).tolist() == counts.tolist()
        earlier = DrawSchedule(stages[:2], jitter)[np.arange(500)][0]
        assert (earlier == groups)[: stages[2].at].all()


def test_quotas_add_up_and_never_shrink():
    for seed in range(5):
        quotas = Quotas(draw_stages(random.Random(seed)), None)
        table = np.array([quotas.turns_before(draw) for draw in range(500)])
        assert table.sum(axis=1).tolist() == list(range(500))
        assert (np.diff(table, axis=0) >= 0).all()
