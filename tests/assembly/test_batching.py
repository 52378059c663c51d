import json
import random
from collections import Counter
from itertools import islice

import numpy as np
import pytest

import pipelines
from pipelines import ConfigError, DataError
from tests.helpers import Arrays, assert_same_batches, column, loader_of
from tests.support.corpus import lines, sequences


def real_units(batch):
    """What must come exactly once: tokens, or else samples."""
    valid = batch.get("_valid", slice(None))
    if "ids" not in batch:
        return list(
            zip(batch["_source"][valid].tolist(), batch["_index"][valid].tolist(), strict=True)
        )
    ids = batch["ids"][valid]
    return ids[ids > 0].tolist()


def random_case(kind, rng):
    lengths = [rng.randint(1, rng.choice([5, 40])) for _ in range(rng.randint(1, 90))]
    source, pad = sequences(lengths), {"pad": {"fields": "ids"}}
    if "mix" in kind:
        parts = {"a": source, "b": sequences([3, 9])}
        source = {"type": "mix", "sources": parts, "weights": {"a": 2, "b": 1}}
    return {
        "budget": (source, pad, {"max_tokens": rng.choice([40, 64, 300])}),
        "pack": (source, None, {"pack": rng.choice([16, 50]), "batch_size": rng.randint(1, 4)}),
        "balance": (source, pad, {"balance": "label", "batch_size": rng.randint(1, 6)}),
        "mix": (source, pad, {"batch_size": rng.randint(1, 6)}),
        "mix budget": (source, pad, {"max_tokens": 64}),
        "mix pack": (source, None, {"pack": 32, "batch_size": 2}),
    }[kind]


KINDS = ["budget", "pack", "balance", "mix", "mix budget", "mix pack"]


def on_ranks(case, world, tail, epoch=1, **more):
    source, transforms, options = case
    loaders = [
        loader_of(
            source,
            transforms,
            {"rank": r, "world_size": world, "tail": tail},
            shuffle=True,
            **options | more,
        )
        for r in range(world)
    ]
    for loader in loaders:
        loader.set_epoch(epoch)
    return loaders


def tokens_of(*ranks):
    return Counter(unit for batches in ranks for batch in batches for unit in real_units(batch))


@pytest.mark.parametrize("tail", ["even", "pad", "drop", "uneven"])
@pytest.mark.parametrize("kind", KINDS)
def test_any_ranks_get_the_epoch_once_and_resume_on_any_others(kind, tail):
    rng = random.Random(kind + tail)
    for _ in range(6):
        case, world = random_case(kind, rng), rng.randint(1, 5)
        epoch = tokens_of(list(on_ranks(case, 1, "even")[0]))
        if kind in ("budget", "pack"):
            assert epoch == Counter(np.concatenate(case[0].columns["ids"]).tolist())
        loaders = on_ranks(case, world, tail)
        try:
            lengths = [len(loader) for loader in loaders]
        except ConfigError:
            assert tail == "drop"
            continue
        ranks = [list(loader) for loader in loaders]
        assert list(map(len, ranks)) == lengths
        assert tail == "uneven" or len(set(lengths)) == 1
        assert tokens_of(*ranks) <= epoch if tail == "drop" else tokens_of(*ranks) == epoch
        if tail == "drop" or not min(lengths):
            continue

        steps, loaders = rng.randint(1, min(lengths)), on_ranks(case, world, tail)
        before = [list(islice(loader, steps)) for loader in loaders]
        state = json.loads(json.dumps(loaders[0].state_dict()))
        assert all(loader.state_dict() == state for loader in loaders)
        assert len(json.dumps(state)) < 1024
        for other_world in (world, rng.randint(1, 6)):
            resumed = on_ranks(case, other_world, tail)
            for loader in resumed:
                loader.load_state_dict(state)
                loader.set_epoch(1)
            after = [list(loader) for loader in resumed]
            assert tokens_of(*before, *after) == epoch
            assert tail == "uneven" or len(set(map(len, after))) == 1
            if other_world == world:
                assert [list(map(real_units, rank)) for rank in after] == [
                    list(map(real_units, rank[steps:])) for rank in ranks
                ]


@pytest.mark.parametrize("kind", KINDS)
def test_workers_change_no_batch(kind):
    case = random_case(kind, random.Random(3))
    expected = list(on_ranks(case, 2, "even", with_index=True)[1])
    for mode in ("thread", "process"):
        loader = on_ranks(case, 2, "even", with_index=True, workers=3, mode=mode)[1]
        assert_same_batches(list(loader), expected)


def test_a_sample_that_is_too_long_is_named_or_skipped(capsys):
    case = lines("ab\nabcdefghi\nabc\n")
    with pytest.raises(DataError, match=r'a\.txt, line 2: "text" has 9 elements'):
        loader_of(*case, max_tokens=8)
    loader = loader_of(*case, max_tokens=8, on_error="skip", with_index=True)
    assert (sorted(column(list(loader), "_index")), loader.num_samples) == ([0, 2], 2)
    assert "Skipped: " in capsys.readouterr().err
    with pytest.raises(DataError, match="max_bad_share"):
        loader_of(*lines("abcdefghi\n" * 500 + "a"), max_tokens=8, on_error="skip")


def test_a_state_is_refused_under_another_budget_or_other_lengths():
    def of(lengths, max_tokens):
        return loader_of(sequences(lengths), {"pad": {}}, max_tokens=max_tokens)

    for other in (of([1, 2, 3], 9), of([1, 2, 4], 8)):
        with pytest.raises(ConfigError, match="max_tokens"):
            other.load_state_dict(of([1, 2, 3], 8).state_dict())


@pytest.mark.parametrize(
    ("transforms", "options", "error", "message"),
    [
        ({"pad": {}}, {"pack": 8}, ConfigError, r"transforms\.pad=null"),
        (None, {"pack": 8, "max_tokens": 8}, ConfigError, "each decide"),
        (None, {"pack": 8}, DataError, "Sample 0: a, b have the lengths 1, 2"),
        (None, {"pack": 8, "length_of": "text"}, ConfigError, "Add the tokenize"),
        (None, {"pack": 8, "length_of": "n"}, ConfigError, "single values"),
        (None, {"max_tokens": 8, "length_of": "txt"}, ConfigError, 'Did you mean "text"'),
        ({"select": {"fields": "text"}}, {"max_tokens": 8}, ConfigError, "No field is a sequence"),
        (None, {"max_tokens": 8, "sharding": {"type": "files"}}, ConfigError, "interleaved"),
    ],
)
def test_bad_batching_is_explained(transforms, options, error, message):
    with pytest.raises(error, match=message):
        list(loader_of(Arrays(a=[[1]], b=[[1, 2]], text=["x"], n=[1]), transforms, **options))


def test_an_epoch_that_outgrows_the_length_that_was_given_says_so(capsys):
    source = {"type": "mix", "sources": {"a": sequences([1] * 8 + [8] * 8)}, "size": 8}
    loader = loader_of(source, {"pad": {}}, max_tokens=8)
    assert (len(loader), sum(1 for _ in loader), capsys.readouterr().err) == (1, 1, "")
    assert sum(1 for _ in loader) == 8
    assert "Epoch 1 has 8 steps, but len(loader) was 1" in capsys.readouterr().err


def test_every_pad_counts_towards_the_budget():
    pads = {"pad": {"fields": "a"}, "more": {"type": "pad", "fields": "b", "multiple_of": 16}}
    loader = loader_of(Arrays(a=[[1]] * 9, b=[[1]] * 9), pads, max_tokens=64)
    assert sorted(batch["b"].numel() for batch in loader) == [16, 64, 64]


@pytest.mark.parametrize("overrides", [[], ["loader.batch_size=8"]])
def test_a_batch_size_beside_a_token_budget_is_told(overrides, capsys):
    pipelines.load("dataset=translation", *overrides)
    assert ("batch_size has no effect" in capsys.readouterr().err) == bool(overrides)
