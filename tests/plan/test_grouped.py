import json
import random
from collections import Counter

import numpy as np
import pytest

from pipelines import ConfigError
from tests.helpers import Arrays, column, loader_of

GROUPS = [n * n % 11 % 4 if n else 9 for n in range(83)]  # one group has a single sample


def ranks_of(count, batch_size, state=None, tail="even", epoch=0, groups=GROUPS, **options):
    """For each rank, its batches with the state after each."""
    ranks, options = [], {"shuffle": True, "group_by": "group", **options}
    for rank in range(count):
        source = Arrays(id=np.arange(len(groups)), group=groups)
        sharding = {"rank": rank, "world_size": count, "tail": tail}
        loader = loader_of(source, None, sharding, batch_size=batch_size, **options)
        if state:
            loader.load_state_dict(json.loads(json.dumps(state)))
        loader.set_epoch(epoch)
        length = len(loader)
        plain = ({name: each.tolist() for name, each in batch.items()} for batch in loader)
        ranks.append([(batch, loader.state_dict()) for batch in plain])
        assert state or len(ranks[-1]) == length
    return ranks


def real_ids(ranks):
    batches = [batch for rank in ranks for batch, _ in rank]
    assert all(len(set(batch["group"])) == 1 for batch in batches)
    pairs = (zip(b["id"], b.get("_valid", [True] * 99), strict=False) for b in batches)
    return [number for each in pairs for number, is_real in each if is_real]


@pytest.mark.parametrize("tail", ["even", "pad", "uneven", "drop"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_any_chain_of_ranks_and_batch_sizes_gives_each_sample_once(tail, shuffle):
    for seed in range(12):
        rng, state, found = random.Random(seed), None, []
        while not (state and state["finished"]):
            count, size = rng.randint(1, 4), rng.choice([1, 3, 4, 7])
            ranks = ranks_of(count, size, state, tail, shuffle=shuffle)
            sizes = {len(batch["id"]) for rank in ranks for batch, _ in rank}
            assert sizes <= ({size} if tail in ("pad", "drop") else set(range(1, size + 1)))
            if tail != "uneven":
                assert all([s for _, s in each] == [s for _, s in ranks[0]] for each in ranks)
            if not ranks[0]:
                break
            cut = rng.randint(1, len(ranks[0]))
            state = ranks[0][cut - 1][1]
            found += real_ids([each[:cut] for each in ranks])
            rest = ranks_of(count, size, state, tail, shuffle=shuffle)
            assert rest == [each[cut:] for each in ranks]
        assert len(set(found)) == len(found)
        # What the last run drops: each group's short batch, and fewer full ones than ranks.
        left = Counter(GROUPS[number] for number in set(range(83)) - set(found))
        assert sum(each // size for each in left.values()) < count if tail == "drop" else not left


def test_too_few_samples_are_padded_within_their_group():
    ranks = ranks_of(5, 4, groups=[0, 1, 1])
    assert (list(map(len, ranks)), sorted(real_ids(ranks))) == ([1] * 5, [0, 1, 2])


def test_groups_are_interleaved_and_epochs_differ():
    first, second = ([b for b, _ in ranks_of(1, 4, epoch=epoch)[0]] for epoch in (0, 1))
    assert len({frozenset(b["id"]) for b in first} & {frozenset(b["id"]) for b in second}) < 4
    assert np.count_nonzero(np.diff([batch["group"][0] for batch in first])) > 9
    assert Counter(len(batch["id"]) for batch in first)[4] >= len(first) - len(set(GROUPS))


def test_without_a_shuffle_batches_come_in_the_order_of_their_first_samples():
    (steps,) = ranks_of(1, 2, groups=[5, 7, 7, 7, 5, 6, 5], shuffle=False)
    assert [batch["id"] for batch, _ in steps] == [[0, 4], [1, 2], [3], [5], [6]]


def test_the_order_never_changes():
    (steps,) = ranks_of(1, 3, groups=[0, 1] * 5)
    assert [batch["id"] for batch, _ in steps] == [[8, 2, 0], [3, 5, 1], [9, 7], [4, 6]]


def test_a_budget_is_kept_within_groups():
    tokens = [np.ones(1 + n % 9, np.int64) for n in range(83)]
    source = Arrays(id=np.arange(83), group=GROUPS, tokens=tokens)
    batches = list(loader_of(source, {"pad": {}}, group_by="group", max_tokens=20, shuffle=True))
    assert sorted(column(batches, "id")) == list(range(83))
    assert all(len(b["group"].unique()) == 1 and b["tokens"].numel() <= 20 for b in batches)
    assert len(batches) < 35


def test_seeking_and_skipping_steps_keep_the_rest():
    (whole,) = ranks_of(1, 4)
    assert ranks_of(1, 4, skip_steps=[[2, 3]]) == [whole[:2] + whole[4:]]


@pytest.mark.parametrize(("count", "size"), [(1, 8), (3, 2), (2, 4)])
def test_skipping_after_a_resume_leaves_out_whole_steps_of_the_resumed_run(count, size):
    state = ranks_of(1, 4)[0][4][1]
    (whole, *_), (kept, *_) = (ranks_of(count, size, state, skip_steps=s) for s in (None, [6]))
    assert [step for step in whole if step in kept] == kept
    assert 1 <= len(whole) - len(kept) <= 2


def test_a_state_of_other_groups_or_a_damaged_one_is_refused():
    state = ranks_of(1, 4)[0][3][1]
    for options in ({"groups": GROUPS[::-1]}, {"tail": "drop"}, {"group_by": None}):
        with pytest.raises(ConfigError, match="The state's order is"):
            ranks_of(1, 4, state, **options)
    for sizes in ([], [[0, 0]], [[1, 4]], [[0, 4], [99, 2]], [[0, "4"]], 4):
        with pytest.raises(ConfigError, match="damaged"):
            ranks_of(1, 4, state | {"batch_sizes": sizes})
