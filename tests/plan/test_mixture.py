import numpy as np
import pytest

import pipelines
from tests.helpers import column, loader_of
from tests.support.corpus import synthetic


def mix(*sizes, **options):
    return {"type": "mix", "sources": synthetic(*sizes), **options}


def drawn(batches):
    return list(zip(column(batches, "_source"), column(batches, "_index"), strict=True))


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({"weights": {"a": 0.7, "b": 0.299, "c": 0.001}}, [0.7, 0.299, 0.001]),
        ({"weights": {"a": 1, "b": 1, "c": 1}}, [1 / 3] * 3),
        ({"weights": {"a": 0, "b": 2**0.5, "c": 2**0.5 * 3}}, [0, 0.25, 0.75]),
        ({"temperature": 2}, [100 / 113, 10 / 113, 3 / 113]),
        ({}, [10_000 / 10_109, 100 / 10_109, 9 / 10_109]),
    ],
)
def test_proportions_hold_in_every_window_and_each_source_goes_round(options, shares):
    sizes = (10_000, 100, 9)
    loader = loader_of(
        mix(*sizes, size=5000, **options), shuffle=True, with_index=True, batch_size=500
    )
    batches = [batch for _ in range(4) for batch in loader]
    assert column(batches, "value") == column(batches, "_index")
    sources, indices = np.array(drawn(batches)).T
    for number, (size, share) in enumerate(zip(sizes, shares, strict=True)):
        counts = np.cumsum(sources == number)
        assert np.abs(counts[1000:] - counts[:-1000] - 1000 * share).max() < 4
        own = indices[sources == number].tolist()
        laps = [tuple(own[at : at + size]) for at in range(0, len(own), size)]
        assert all(len(set(lap)) == len(lap) for lap in laps)
        assert len(set(laps)) > 0.9 * len(laps) or not laps


def test_without_weights_each_sample_comes_once_an_epoch():
    loader = loader_of(mix(37, 5, 11), shuffle=True, with_index=True)
    expected = [(number, n) for number, size in enumerate((37, 5, 11)) for n in range(size)]
    assert sorted(drawn(list(loader))) == sorted(drawn(list(loader))) == expected


def test_a_huge_mix_resumes_at_once():
    loader = loader_of(mix(10**11, 3 * 10**10 + 1), shuffle=True, with_index=True, batch_size=1300)
    loader.seek(5, 9 * 10**7)
    assert 299 <= next(iter(loader))["_source"].sum() <= 301


def test_each_repeat_of_a_sample_gets_other_random_draws():
    config = {"source": mix(1, size=20), "loader": {"workers": 0}}
    loader = pipelines.build(config, transforms=[lambda sample, rng: {"r": rng.random()}])
    assert len(set(column(list(loader), "r"))) == 20


def test_no_source_is_tied_to_certain_ranks():
    source = mix(500, 500, weights={"a": 3, "b": 1}, size=4000)
    for rank in range(8):
        sharding = {"rank": rank, "world_size": 8}
        loader = loader_of(source, None, sharding, shuffle=True, with_index=True, batch_size=1)
        assert 0.18 < np.mean(column(list(loader), "_source")) < 0.32
