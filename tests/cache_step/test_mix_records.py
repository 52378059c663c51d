import json

import numpy as np
import pytest
import torch

from tests.helpers import column, loader_of, write

MADE = []


def noting(sample):
    MADE.append(sample["x"])
    return sample


@pytest.fixture(autouse=True)
def nothing_made(cache):
    MADE.clear()


def corpus(name, values):
    text = "\n".join(json.dumps({"x": value}) for value in values)
    return {"type": "jsonl", "path": write(f"{name}.jsonl", text)}


def epoch(sources, **options):
    transforms = {"noting": {"_target_": f"{__name__}.noting"}, "cache": options}
    return list(loader_of({"type": "mix", "sources": sources}, transforms, batch_size=2))


def test_adding_a_corpus_makes_only_its_own_samples():
    sources = {"a": corpus("a", [1, 2]), "b": corpus("b", [3])}
    epoch(sources)
    added = {"c": {"type": "npy", "fields": {"x": write("c.npy", np.array([4]))}}}
    assert sorted(column(epoch(added | sources), "x")) == sorted(MADE) == [1, 2, 3, 4]


def test_samples_that_a_new_corpus_widens_are_made_again():
    sources = {"a": {"type": "npy", "fields": {"x": write("a.npy", np.arange(3))}}}
    epoch(sources)
    assert {each["x"].dtype for each in epoch(sources | {"b": corpus("b", [0.5])})} == {
        torch.float64
    }


def test_objects_that_look_alike_keep_their_own_samples():
    for _ in range(2):
        assert column(epoch({"a": ({"x": 1},), "b": ({"x": 2},)}, key="k"), "x") == [1, 2]
    assert MADE == [1, 2]


def test_max_gb_holds_for_all_sources_together(cache, capsys):
    epoch({name: corpus(name, range(20)) for name in "abcd"}, max_gb=3e-6)
    assert "reached max_gb" in capsys.readouterr().err
    assert sum(file.stat().st_size for file in (cache / "steps").iterdir()) < 3600
