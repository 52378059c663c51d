import json
import multiprocessing
import re

import pytest
import torch

import pipelines
from pipelines import ConfigError
from tests.helpers import write
from tests.support.command_line import Page

PLUGIN = """
import pipelines

@pipelines.register.collate("lengths")
def lengths(samples, add: int = 0):
    "The length of each text."
    return [len(each["text"]) + add for each in samples]

@pipelines.register.collate("texts")
class Texts:
    def __init__(self, context: pipelines.Context, mark: str):
        self.mark = context.split + mark

    def __call__(self, samples):
        return {self.mark: [bytes(each["text"].tolist()) for each in samples]}
"""


@pytest.fixture
def config(own_registry):
    return {
        "plugins": [write("own.py", PLUGIN)],
        "source": {"type": "text", "path": write("a.txt", "a\nbcd\nef\n")},
        "transforms": {"tokenize": {"tokenizer": "bytes"}},
        "collate": {"type": "lengths"},
        "loader": {"workers": 0, "progress": False},
    }


def count(samples, times: int = 1, *, unit=None):
    return len(samples) * times if unit is None else unit


def making_count(times: int):
    return lambda samples: count(samples, times)


class Opaque:
    def __init__(self, samples):
        samples[0].clear()


def nothing(samples):
    return {"empty": [], "none": None, "number": 1}


def stacked(samples):
    return torch.stack([torch.as_tensor(each["text"]) for each in samples])


def opaque(samples):
    return Opaque(samples)


def picky(samples):
    return [1 / (len(each["text"]) - 3) for each in samples]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("", [[1, 3, 2]]),
        ("collate.add=10", [[11, 13, 12]]),
        ("collate=texts collate.mark=!", [{"train!": [b"a", b"bcd", b"ef"]}]),
        (f"collate._target_={__name__}.count collate.times=2", [6]),
        (f"collate._target_={__name__}.count collate._partial_=true", [3]),
        (f"collate._target_={__name__}.count collate.unit={{_target_:builtins.str}}", [""]),
        (f"collate._target_={__name__}.making_count collate.times=3", [9]),
        ("collate._target_=builtins.len", [3]),
        ("collate._target_=operator.methodcaller collate._args_=[__len__]", [3]),
        ("loader.max_tokens=4", [[2, 1], [3]]),
        ("loader.pack=6", [[6]]),
    ],
)
def test_a_config_names_a_function_or_a_class_with_its_options(config, overrides, expected):
    assert sorted(pipelines.build(config, *overrides.split())) == expected


def test_collate_can_be_replaced_or_left_out(config):
    config["collate"]["add"] = 1
    assert list(pipelines.build(config, collate=len)) == [3]
    assert "text" in next(iter(pipelines.build(config, "collate=null", "loader.batch_size=1")))
    assert "train!" in next(iter(pipelines.build(config, "collate=texts", "collate.mark=!")))
    config["eval"] = {"collate": {"type": "texts", "mark": "!"}}
    assert "val!" in next(iter(pipelines.build(config, "split=val")))


def test_a_plugins_collate_runs_in_spawned_workers(config):
    usual = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("spawn", force=True)
    try:
        overrides = ("loader.workers=1", "loader.mode=process", "collate.add=1")
        with pipelines.build(config, *overrides) as loader:
            assert list(loader) == [[2, 4, 3]]
    finally:
        multiprocessing.set_start_method(usual, force=True)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("collate=lenghts", 'no collate "lenghts". Did you mean "lengths"'),
        ("collate.ad=1", 'collate.ad is not an option. Did you mean "add"'),
        ("eval.collate.ad=1", "eval.collate.ad is not an option"),
        ("collate.add=x", "collate.add is 'x', but it should be an integer"),
        ("collate=texts", "collate.mark is required"),
        ("collate._target_=builtins.object", "cannot be called"),
    ],
)
def test_a_bad_collate_is_refused(config, overrides, message):
    with pytest.raises(ConfigError, match=message):
        pipelines.build(config, *overrides.split())


@pytest.mark.parametrize("function", ["count", "nothing", "opaque"])
@pytest.mark.parametrize("batching", ["batch_size=2", "max_tokens=4", "pack=6"])
def test_every_action_takes_batches_of_any_kind(act, config, function, batching):
    config["collate"] = {"_target_": f"{__name__}.{function}"}
    command = (write("my.yaml", json.dumps(config)), f"loader.{batching}")
    assert json.loads(act(*command, "action.json=true"))["samples"] == 3
    assert "a.txt" in act(*command, "action=inspect")
    assert "No faults in 3 samples" in act(*command, "action=check")
    assert "collate" in act(*command, "action=profile", "action.max_batches=2")
    act(*command, "action=preview", "action.out=b.html")
    assert re.search(r"\b9[78]\b", Page("b.html").text)


def test_preview_saves_what_collate_gave_and_tune_runs_it(act, config):
    path = write("my.yaml", json.dumps(config))
    act(path, "action=preview", "action.out=b.pt")
    assert torch.load("b.pt") == [1, 3, 2]
    assert "loader.workers" in act(path, "action=tune", "action.seconds=0.1")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("picky", "line 2: collate failed: ZeroDivision"),
        ("stacked", "line 2, with the 1 sample after it"),
    ],
)
def test_check_says_where_collate_fails(act, config, function, message):
    config["collate"] = {"_target_": f"{__name__}.{function}"}
    assert message in act(write("my.yaml", json.dumps(config)), "action=check", code=1)


def test_the_list_action_shows_collates(act, config):
    shown = act("action=list", "plugins=own.py")
    assert "The length of each text.\n      add=0\n" in shown.partition("Collate\n")[2]


def test_a_config_group_may_be_called_collate():
    write("c/collate/small.yaml", "# @package _global_\nsource: {size: 2}")
    write("c/collate/count.yaml", "_target_: builtins.len")
    path = write("c/my.yaml", "source: {type: synthetic, size: 4}")
    assert pipelines.load(path, "+collate=small").num_samples == 2
    assert list(pipelines.load(path, "+collate=count", "loader.workers=0")) == [4]
