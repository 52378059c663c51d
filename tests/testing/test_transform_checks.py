import random

import numpy as np
import pytest
from torchvision.transforms import v2

from pipelines.components.registry import TRANSFORMS
from pipelines.testing import check_transform
from tests.helpers import noise
from tests.support.plugins import shipped
from tests.support.races import Race

SAMPLES = [
    {
        "image": noise(20, 24, n) / np.float32(255),
        "ids": np.array([*range(1, n + 2), 0]),
        "text": "é" * n,
        "answer": "a" * (n + 1),
    }
    for n in range(4)
]


OPTIONS = {
    "aspect_buckets": {"sizes": [(8, 8)], "random": True},
    "color_jitter": {"brightness": 0.4, "hue": 0.1},
    "random_scale": {"size": (4, 9)},
    "cast": {"dtype": "float64"},
    "chat": {
        "tokenizer": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "roles": {"user": "text", "assistant": "answer"},
    },
    "pad": {"fields": "ids"},
    "remap": {"fields": "ids", "values": {1: 7}},
    "select": {"fields": "ids"},
    "stack": {"fields": "image"},
    "center_clip": {"fields": "image", "length": 2},
    "random_clip": {"fields": "image", "length": 2},
    "tokenize": {"fields": "text", "tokenizer": "bytes"},
    "trim": {"fields": "ids"},
} | {name: {"size": 8} for name in ("scale", "center_crop", "random_crop", "random_resized_crop")}


@pytest.mark.parametrize("name", sorted(set(shipped(TRANSFORMS)) - {"cache", "mixup", "views"}))
def test_every_shipped_transform_passes(name):
    """`mixup` depends on its batch, and `views` is made from a config."""
    check_transform(TRANSFORMS.factories[name](**OPTIONS.get(name, {})), SAMPLES)


def test_a_random_torchvision_transform_passes():
    check_transform(v2.RandomCrop(4), {"image": noise(9, 9)})


def jitter(sample, rng):
    sample["n"] += rng.normal()
    return sample


class Counts:
    calls = 0

    def __call__(self, sample):
        self.calls += 1
        return {"n": self.calls}


class Centres:
    def transform_batch(self, columns, draws):
        return {"n": np.array(columns["n"]) - np.mean(columns["n"])}


class KeepsScratch:
    def __init__(self):
        self.race = Race()

    def __call__(self, sample):
        self.scratch = sample["n"]
        with self.race.all_have_written():
            return {"n": self.scratch}


@pytest.mark.parametrize(
    ("transform", "finding"),
    [
        (lambda sample: None, "result: .* returned NoneType"),
        (lambda sample: {"n": random.random()}, "determinism: it draws from a global"),
        (Counts(), "determinism: .* the second time"),
        (Centres(), "order: .* in other company"),
        (lambda sample: sample, "pickling"),
        (KeepsScratch(), "thread safety"),
    ],
)
def test_a_faulty_transform_is_caught_for_its_fault_alone(transform, finding):
    samples = [{"n": float(n)} for n in range(8)]
    check_transform(jitter, samples)
    with pytest.raises(AssertionError, match=f"- {finding}") as caught:
        check_transform(transform, samples)
    assert str(caught.value).count("\n- ") == 1


class Halves:
    def __init__(self, divisor):
        self.divisor = divisor

    def __call__(self, sample):
        return {**sample, "ids": sample["ids"][: len(sample["ids"]) // 2]}

    def lengths_after(self, field, lengths):
        return lengths // self.divisor if field == "ids" else lengths


def test_what_a_transform_says_of_lengths_is_checked():
    check_transform(Halves(2), SAMPLES)
    with pytest.raises(AssertionError, match='- lengths: "ids" goes from 2 to 1 long'):
        check_transform(Halves(3), SAMPLES)
