"""Small loaders whose batches have the field `value`."""

import numpy as np

from tests.helpers import Arrays, loader_of


def _fourteen():
    return ({"value": value} for value in range(14))


def stream(batch_size=3, **options):
    return loader_of(_fourteen, batch_size=batch_size, shuffle=True, shuffle_buffer=4, **options)


def ragged(size=14):
    """Some samples are far longer than the rest, and the classes are of unequal size."""
    return Arrays(
        value=list(range(size)),
        tokens=[np.ones(8 if value % 3 == 0 else 2, np.int64) for value in range(size)],
        kind=[int(value < 5) for value in range(size)],
    )


def budgeted(size=14, **options):
    options = {"max_tokens": 16, "length_of": "tokens", **options}
    return loader_of(ragged(size), {"pad": {"value": 0}}, **options)


def varying():
    """Its epochs have 4, 6 and 4 steps."""
    return budgeted(balance="kind", shuffle=True, seed=183)


def with_a_bad_sample(bad=2):
    """Six batches of one sample, of which one is skipped."""

    class Faulty:
        def __len__(self):
            return 6

        def __getitem__(self, index):
            if index == bad:
                raise ValueError("unreadable")
            return {"value": index}

    return loader_of(Faulty(), batch_size=1, on_error="skip")
