import pickle
import random

import numpy as np
import pytest
import torch

from tests.helpers import Arrays, loader_of


@pytest.mark.parametrize(("mode", "workers"), [("auto", 0), ("thread", 2), ("process", 2)])
def test_the_global_generators_are_left_alone(mode, workers):
    def states():
        return pickle.dumps(
            (random.getstate(), np.random.get_state(), torch.get_rng_state().numpy())
        )

    before = states()
    source = Arrays(image=[np.zeros((8, 8, 3), np.uint8)] * 9)
    list(loader_of(source, {"random_crop": {"size": 4}}, shuffle=True, workers=workers, mode=mode))
    assert states() == before
