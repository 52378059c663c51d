import pickle
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from pipelines import ConfigError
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


class Interrupted:
    """The training loop draws while each sample is being read."""

    def __init__(self):
        self.turns = threading.Barrier(2, timeout=60)

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.turns.wait()
        self.turns.wait()
        return {"n": index}


@pytest.mark.parametrize("as_stream", [False, True])
def test_iterating_on_another_thread_leaves_the_loops_draws_alone(as_stream, capsys):
    data = Interrupted()
    loader = loader_of((lambda: (data[n] for n in range(4))) if as_stream else data)
    torch.manual_seed(0)
    draws = []
    with ThreadPoolExecutor(1) as prefetcher:
        batches = prefetcher.submit(list, loader)
        for _ in range(4):
            data.turns.wait()
            draws.append(torch.rand(1).item())
            data.turns.wait()
    draws.append(torch.rand(1).item())
    assert batches.result()[0]["n"].tolist() == [0, 1, 2, 3]
    torch.manual_seed(0)
    assert draws == [torch.rand(1).item() for _ in range(5)]
    assert capsys.readouterr().err.count("iterated on another thread") == 1


class Drawing(Arrays):
    def read(self, indices):
        return {"x": [random.random() for _ in indices]}


def test_draws_are_seeded_on_a_thread_that_builds_its_loader_and_in_processes():
    def batch(loader):
        return next(iter(loader))["x"].tolist()

    source = Drawing(n=range(4))
    expected = batch(loader_of(source))
    with ThreadPoolExecutor(1) as other:
        assert other.submit(batch, loader_of(source, workers=1)).result() == expected
        assert other.submit(lambda: batch(loader_of(source))).result() == expected


def test_draws_made_on_another_thread_never_enter_the_cache(cache):
    def make():
        return loader_of(Drawing(n=range(4)), {"cache": {"key": "k"}})

    with ThreadPoolExecutor(1) as other:
        other.submit(list, make()).result()
    with pytest.raises(ConfigError, match="draws random numbers"):
        list(make())
