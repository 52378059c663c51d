"""Runs each example with the real library, the distributed ones on two CPU processes."""

import json
import os
import re
from collections import defaultdict
from pathlib import Path

import pytest
import torch

import pipelines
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
    return watched(f"with_{name}", folder, kill_at, f"loader.batch_size={BATCH_SIZE}")


def watched(name, folder, kill_at, *overrides):
    """The result, and for each (samples, epoch) the batches of each rank."""
    seen = Path(f"{folder}.seen{len(os.listdir())}").resolve()
    arguments = [
        ROOT / f"examples/{name}.py",
        folder,
        f"plugins={ROOT / 'tests/fixtures/observer.py'}",
        "loader.with_index=true",
        *overrides,
    ]
    env = {"SEEN": str(seen), "KILL_AT": kill_at, "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    if name in ("with_lightning", "with_ray"):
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


# The examples for language models below run plain DDP and the transformers Trainer.
@pytest.mark.parametrize("name", [pytest.param("ddp", marks=pytest.mark.slow), "lightning"])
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


@pytest.mark.slow
def test_the_transformers_trainer_resumes_and_scores_no_padding():
    result, passes = unbroken_run("transformers")
    assert f"'eval_scored': {VAL}" in result.stdout
    assert_resumes_exactly("transformers", passes, kill_at="1 3", resumes_at=STEPS + 2)


@pytest.mark.slow
def test_ray_train_sees_each_sample_once():
    unbroken_run("ray")
    assert Path("unbroken/model.pt").exists()


def planned(overrides, epoch, first_step):
    """The batches of each rank from that step on, as the observer logs them."""
    ranks = []
    for rank in range(2):
        place = f"sharding.rank={rank}", "sharding.world_size=2"
        loader = pipelines.load(*overrides, *place, "loader.with_index=true", "loader.workers=0")
        loader.seek(epoch, first_step)
        fields = ([b[name].tolist() for name in ("_source", "_index") if name in b] for b in loader)
        ranks.append([each if len(each) > 1 else each[0] for each in fields])
    return ranks


def losses_in(result):
    return [float(loss) for loss in re.findall(r"\bloss\W+([\d.]+)", result.stdout)]


def test_pretraining_is_killed_and_goes_on_with_another_mixture():
    small = ["source.size=32", "loader.pack=64", "loader.batch_size=2"]
    killed, before = watched("pretrain", "run", "0 6", *small)
    assert "SIGKILL" in killed.stderr
    changed = [
        *small,
        "source.sources.math={type:jsonl,path:'sample://math',by_split:true}",
        "source.stages=[{at:16,weights:{web:1,math:3}}]",
    ]
    resumed, after = watched("pretrain", "run", "", *changed)
    succeeded(resumed)
    config = ["dataset=pretraining", *changed]
    assert [rank[:4] for rank in before[2000, 0]] == [rank[:4] for rank in planned(config, 0, 0)]
    assert [after[3000, 0], after[3000, 1]] == [planned(config, 0, 4), planned(config, 1, 0)]
    assert {row[0] for rank in after[3000, 1] for sources, _ in rank for row in sources} == {0, 2}
    assert losses_in(resumed)[-1] < losses_in(killed)[0]


def test_chat_tuning_is_killed_and_goes_on_past_a_spike():
    small = ["subset.limit=30", "loader.pack=128", "loader.workers=0"]
    steps = planned(["dataset=chat", "loader.batch_size=1", *small], 0, 0)  # and a download
    assert "SIGKILL" in watched("tune_chat", "run", "0 6", *small)[0].stderr
    resumed, after = watched("tune_chat", "run", "", *small, "loader.skip_steps=[5]")
    assert "eval_loss" in succeeded(resumed)
    trained = [rank[: len(steps[0]) - 5] for rank in after[1000, 0]]
    assert trained == [[rank[4], *rank[6:]] for rank in steps]
    assert Path("run/model/model.safetensors").exists()
