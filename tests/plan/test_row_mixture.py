from collections import Counter

import numpy as np
import pytest

from pipelines import ConfigError
from pipelines.plan.row_mixture import _stratified
from tests.helpers import column, loader_of
from tests.support.token_files import ids, write_llmc

WIDTH = 64


class Corpus:
    """Each token tells its document and its place there."""

    work = "light"

    def __init__(self, lengths):
        self._lengths = np.array(lengths)

    def __len__(self):
        return len(self._lengths)

    def lengths(self, field):
        return self._lengths

    def read(self, indices):
        return {"ids": [index * 10_000 + np.arange(self._lengths[index]) for index in indices]}


def mixed(lengths, weights, loader=None, **options):
    sources = {name: Corpus(each) for name, each in lengths.items()}
    mix = {"type": "mix", "by": "tokens", "sources": sources, "weights": weights} | options
    how = {"pack": WIDTH, "with_index": True, "shuffle": True, "batch_size": 50} | (loader or {})
    return loader_of(mix, **how)


def rows_of(batches):
    """The source and the real tokens of each."""
    return [
        (int(sources[0]), row[numbers > 0].tolist())
        for batch in batches
        for sources, row, numbers in zip(
            batch["_source"], batch["ids"], batch["segment_ids"], strict=True
        )
    ]


RNG = np.random.default_rng(0)
UNLIKE = {
    "books": RNG.integers(300, 900, 60),
    "half full": RNG.choice([33, 33, 64], 3000),
    "tiny": [1, 64, 5],
}


@pytest.mark.parametrize("shuffle", [True, False])
def test_any_thousand_rows_hold_the_shares_of_real_tokens(shuffle):
    weights = {"books": 0.5, "half full": 0.3, "tiny": 0.2}
    loader = mixed(UNLIKE, weights, {"shuffle": shuffle}, size=1500)
    rows = []
    for _ in range(3):
        assert len(loader) == 30
        rows += rows_of(loader)
    table = np.array([[len(ids) * (n == source) for n in range(3)] for source, ids in rows])
    sums = np.cumsum(table, axis=0)
    windows = sums[1000:] - sums[:-1000]
    shares = windows / windows.sum(axis=1, keepdims=True)
    assert np.abs(shares - list(weights.values())).max() < 0.004


def test_a_source_is_used_up_before_it_repeats_and_packed_anew_for_each_lap():
    lengths = {"a": RNG.integers(1, 30, 100), "b": RNG.integers(0, 200, 30)}
    loader = mixed(lengths, {"a": 1, "b": 1}, size=70)
    rows = rows_of([*loader, *loader, *loader, *loader])
    for number, own in enumerate(lengths.values()):
        everything = [doc * 10_000 + at for doc, length in enumerate(own) for at in range(length)]
        tokens = [token for source, ids in rows if source == number for token in ids]
        first, second = tokens[: len(everything)], tokens[len(everything) : 2 * len(everything)]
        assert sorted(first) == sorted(second) == everything
        assert first != second


def test_without_weights_an_epoch_has_every_token_once():
    loader = mixed(UNLIKE, None)
    counts = Counter((source, token) for source, ids in rows_of(loader) for token in ids)
    assert set(counts.values()) == {1}
    assert len(counts) == sum(map(sum, UNLIKE.values()))
    assert loader.num_samples == loader.stats()["samples"] == 3063


@pytest.mark.parametrize("drop_last", [False, True])
def test_the_samples_of_an_epoch_are_counted_without_reading_it(drop_last):
    loader = mixed(
        UNLIKE, {"books": 1, "half full": 1, "tiny": 1}, {"drop_last": drop_last}, size=130
    )
    for _ in range(3):
        expected = loader.num_samples
        list(loader)
        assert loader.stats(reset=True)["samples"] == expected


def test_the_strata_make_a_permutation():
    for size in (*range(1, 70), 1000, 4097, 70_001):
        assert np.sort(_stratified(np.arange(size), size, size)).tolist() == list(range(size))


def test_the_order_never_changes():
    lengths = {"a": [5, 9, 70, 30, 31, 2], "b": [64, 20, 20, 50]}
    stages = [{"at": 3, "weights": {"a": 1, "b": 3}}]
    loader = mixed(lengths, {"a": 2, "b": 1}, size=8, stages=stages)
    sources, rows = zip(*rows_of(loader), strict=True)
    assert sources == (0, 0, 1, 1, 1, 0, 1, 1)
    assert [row[0] for row in rows] == [20000, 40000, 30000, 0, 10000, 10000, 0, 30000]


def test_without_packing_only_windows_of_one_length_count_as_rows():
    def windows(*lengths):
        sources = {
            str(n): {"type": "tokens", "path": write_llmc(f"{n}.bin", ids(240)), "window": each}
            for n, each in enumerate(lengths)
        }
        mix = {"type": "mix", "by": "tokens", "sources": sources, "weights": {"0": 3, "1": 1}}
        return loader_of(mix, with_index=True)

    assert Counter(column(windows(8, 8), "_source")) == {0: 45, 1: 15}
    with pytest.raises(ConfigError, match=r"Set loader\.pack"):
        windows(8, 6)
