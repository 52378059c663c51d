import shutil

import numpy as np
import pytest

from pipelines import ConfigError
from tests.helpers import Arrays, loader_of, noise, write
from tests.support.loaders import shuffled


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 21}, "20 samples"),
        ({"seed": 1}, "seed=0"),
        ({"shuffle": False}, "sequential"),
        ({"shuffle_block": 2}, "shuffle_block=2"),
    ],
)
def test_a_state_of_another_order_is_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        shuffled(**options).load_state_dict(shuffled().state_dict())


@pytest.mark.parametrize(
    "change", [{"format": 2}, {"format": None}, {"done": 20}, {"done": -1}, {"epoch": "1"}]
)
def test_a_newer_or_damaged_state_is_refused(change):
    with pytest.raises(ConfigError, match="Upgrade" if change == {"format": 2} else "damaged"):
        shuffled().load_state_dict(shuffled().state_dict() | change)


@pytest.mark.parametrize(
    ("kind", "name", "contents"),
    [
        ("npy", "a.npy", [np.arange(8), np.arange(8)[::-1]]),
        ("tsv", "a.tsv", ["a\n1\n2\n", "a\n2\n1\n"]),
        ("images", "a.bmp", [noise(4, 4, 0), noise(4, 4, 1)]),
    ],
)
def test_a_copy_of_the_data_is_accepted_and_other_data_of_its_size_is_not(kind, name, contents):
    write(f"here/{name}", contents[0])
    state = loader_of({"type": kind, "path": "here"}).state_dict()
    shutil.copytree("here", "there", copy_function=shutil.copyfile)
    loader_of({"type": kind, "path": "there"}).load_state_dict(state)
    write(f"here/{name}", contents[1])
    with pytest.raises(ConfigError, match="other data"):
        loader_of({"type": kind, "path": "here"}).load_state_dict(state)


def test_a_state_is_refused_under_other_classes_of_the_same_sizes():
    source = Arrays(label=np.arange(20) % 2, group=np.arange(20) // 10)
    state = loader_of(source, balance="label").state_dict()
    loader_of(source, balance="label").load_state_dict(state)
    with pytest.raises(ConfigError, match="in other classes"):
        loader_of(source, balance="group").load_state_dict(state)
