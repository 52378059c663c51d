"""Runs each example with the real library, the distributed ones on two CPU processes."""

import json
import os
import re
from collections import defaultdict
from pathlib import Path

import pytest
import torch

from tests.helpers import ROOT, on_loopback, python, succeeded, torchrun


@pytest.mark.slow
def test_the_translation_example_learns():
    output = succeeded(python(ROOT / "examples/translate.py", env={"OMP_NUM_THREADS": "1"}))
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert losses[-1] < losses[0] / 2


TRAIN, VAL, EPOCHS = 192, 24, 3


# On two ranks these make six steps, of which the last has one sample a rank.
BATCH_SIZE, STEPS = 19, 6


def run_example(name, folder, kill_at=""):
    """The result, and for each (samples, epoch) the batches of each rank."""
    seen = Path(f"{folder}.seen{len(os.listdir())}").resolve()
    arguments = [
        ROOT / f"examples/with_{name}.py",
        folder,
        f"plugins={ROOT / 'tests/fixtures/observer.py'}",
        f"loader.batch_size={BATCH_SIZE}",
        "loader.with_index=true",
    ]
    env = {"SEEN": str(seen), "KILL_AT": kill_at, "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    if name in ("lightning", "ray"):
        result = python(*arguments, env=on_loopback() | env)
    else:
        result = torchrun(*arguments, env=env)
    passes = defaultdict(lambda: [[], []])
    for log in seen.parent.glob(f"{seen.name}.*"):
        for samples, epoch, indices in map(json.loads, log.read_text().splitlines()):
            passes[samples, epoch][int(log.suffix[1:])].append(indices)
    return result, passes


def together(ranks):
    return sorted(index for rank in ranks for batch in rank for index in batch)


def unbroken_run(name):
    result, passes = run_example(name, "unbroken")
    succeeded(result)
    for epoch in range(EPOCHS):
        assert list(map(len, passes[TRAIN, epoch])) == [STEPS, STEPS]
        assert together(passes[TRAIN, epoch]) == list(range(TRAIN))
    assert passes[TRAIN, 0] != passes[TRAIN, 1] != passes[TRAIN, 2]
    return result, passes


def assert_resumes_exactly(name, unbroken, kill_at, resumes_at):
    folder = f"killed at {kill_at}"
    assert run_example(name, folder, kill_at)[0].returncode != 0
    result, passes = run_example(name, folder)
    succeeded(result)
    for epoch in range(EPOCHS):
        first = max(0, resumes_at - epoch * STEPS)
        assert passes[TRAIN, epoch] == [rank[first:] for rank in unbroken[TRAIN, epoch]]
    resumed, expected = (torch.load(f"{each}/model.pt") for each in (folder, "unbroken"))
    torch.testing.assert_close(resumed, expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["ddp", "lightning"])
def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(name):
    _, passes = unbroken_run(name)
    assert_resumes_exactly(name, passes, kill_at="1 3", resumes_at=STEPS + 2)
    if name == "lightning":  # the sanity check, and then a validation, both count as epoch 0
        assert together(passes[VAL, 0]) == sorted(2 * list(range(VAL)))
        assert together(passes[VAL, 1]) == list(range(VAL))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ddp", "lightning"])
def test_so_does_one_that_was_saved_on_an_epochs_last_batch(name):
    assert_resumes_exactly(name, unbroken_run(name)[1], kill_at="1 1", resumes_at=STEPS)


def test_accelerate_sees_each_sample_once_and_resumes():
    _, passes = unbroken_run("accelerate")
    assert_resumes_exactly("accelerate", passes, kill_at="1 3", resumes_at=STEPS + 2)


def test_the_transformers_trainer_resumes_and_scores_no_padding():
    result, passes = unbroken_run("transformers")
    assert f"'eval_scored': {VAL}" in result.stdout
    assert_resumes_exactly("transformers", passes, kill_at="1 3", resumes_at=STEPS + 2)


@pytest.mark.slow
def test_ray_train_sees_each_sample_once():
    unbroken_run("ray")
    assert Path("unbroken/model.pt").exists()
