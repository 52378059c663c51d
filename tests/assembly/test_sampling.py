from collections import Counter

import numpy as np
import pytest

import pipelines
from pipelines import DataError
from tests.helpers import Arrays, column, loader_of
from tests.support.corpus import synthetic


def test_balance_draws_classes_equally_and_each_goes_round():
    labels = ["a"] * 900 + ["b"] * 90 + ["c"] * 9
    loader = loader_of(Arrays(label=labels), balance="label", shuffle=True, with_index=True)
    epochs = [list(loader) for _ in range(2)]
    assert Counter(column(epochs[0], "label")) == {"a": 333, "b": 333, "c": 333}
    counts = Counter(column(epochs[0] + epochs[1], "_index"))
    assert {counts[n] for n in range(900)} == {0, 1}
    assert {counts[n] for n in range(990, 999)} == {74}
    rounds = np.array(column(epochs[0], "label")).reshape(-1, 3)
    assert len(np.unique(rounds, axis=0)) == 6


def labelled(bad, size=200):
    return Arrays(label=[None if n < bad else n % 2 for n in range(size)], ids=[[1]] * size)


@pytest.mark.parametrize("options", [{}, {"max_tokens": 8}])
def test_balance_reports_counts_and_limits_bad_samples_as_an_epoch_does(options, capsys):
    options |= {"balance": "label", "on_error": "skip"}
    loader = loader_of(labelled(3), **options)
    assert len(column(loader, "label")) == 200
    assert loader.stats()["skipped"] == capsys.readouterr().err.count("Skipped: Sample") == 3
    with pytest.raises(DataError, match=r"21 of the 200 .* loader\.max_bad_share"):
        loader_of(labelled(50), **options)
    with pytest.raises(DataError, match="Every sample of the epoch is bad"):
        loader_of(labelled(9, 9), **options)


def test_stratify_says_that_it_keeps_samples_without_a_class(capsys):
    config = {"subset": {"splits": {"train": 1.0}, "stratify": "label"}}
    config["loader"] = {"on_error": "skip", "workers": 0, "progress": False}
    assert pipelines.build(config, source=labelled(3)).num_samples == 200
    assert "splits 3 samples without a class" in capsys.readouterr().err
    with pytest.raises(DataError, match="no sample has a class"):
        pipelines.build(config, source=labelled(9, 9))


MIX = {"type": "mix", "sources": synthetic(30, 10)}


@pytest.mark.parametrize(
    ("source", "options", "is_told"),
    [
        (MIX, {}, False),
        (MIX | {"weights": {"a": 3, "b": 1}}, {}, False),
        (MIX | {"weights": {"a": 1, "b": 1}}, {}, True),
        (MIX | {"size": 20}, {}, True),
        (synthetic(9)["a"], {"balance": "value"}, True),
    ],
)
def test_evaluating_on_weighted_draws_gets_a_notice(source, options, is_told, capsys):
    loader_of(source, **options)
    assert not capsys.readouterr().err
    loader_of(source, split="val", **options)
    assert ("To evaluate each once, set eval:" in capsys.readouterr().err) == is_told
