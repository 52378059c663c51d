"""Small corpora for budgets, packing and mixing."""

import numpy as np

from tests.helpers import Arrays, write


def sequences(lengths):
    """Each token names its sample and its place there."""
    rows = [1000 * (number + 1) + np.arange(length) for number, length in enumerate(lengths)]
    return Arrays(ids=rows, label=[min(2, number % 7) for number in range(len(rows))])


def synthetic(*sizes):
    return {
        name: {"type": "synthetic", "size": size}
        for name, size in zip("abcdefg", sizes, strict=False)
    }


LENGTHS = np.random.default_rng(0).integers(1, 200, 3000)


def lines(content):
    return {"type": "text", "path": write("a.txt", content)}, {
        "tokenize": {"tokenizer": "bytes"},
        "pad": {},
    }
