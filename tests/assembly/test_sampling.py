from collections import Counter

import numpy as np

from tests.helpers import Arrays, column, loader_of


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
