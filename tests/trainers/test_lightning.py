import contextlib
import json
import multiprocessing
import pickle

import datasets
import lightning.pytorch as pl
import pytest
import pytorch_lightning
import torch

from pipelines import ConfigError
from pipelines.trainers import pytorch_lightning as standalone
from pipelines.trainers.lightning import DataModule
from tests.helpers import loader_of, noise, numbers, values, write
from tests.trainers.data import ragged
from tests.trainers.fitting import QUIET, fit, saver

pytestmark = pytest.mark.filterwarnings("ignore")

LOADER = {"batch_size": 4, "workers": 0, "progress": False}


def files(**splits):
    for split, own in splits.items():
        write(f"data/{split}.jsonl", "\n".join(json.dumps({"value": n}) for n in own))
    return {"source": {"type": "jsonl", "path": "data/${split}.jsonl"}, "loader": LOADER}


def test_each_stage_gets_its_split_with_the_eval_section_and_overrides():
    config = files(train=range(5), val=range(10, 15), test=range(20, 23))
    data = DataModule({**config, "eval": {"loader": {"batch_size": 3}}}, "subset.limit=4")
    module = fit(data, max_epochs=1, num_sanity_val_steps=0)
    pl.Trainer(**QUIET).test(module, data, verbose=False)
    assert module.seen == [(0, [0, 1, 2, 3])]
    assert [batch for _, batch in module.validated] == [[10, 11, 12], [13], [20, 21, 22]]


@pytest.mark.parametrize("override", ["loader.drop_last=true", "sharding.tail=pad"])
def test_validation_neither_drops_nor_repeats_as_training_does(override):
    data = DataModule(files(train=range(5), val=range(5)), override)
    assert values(data.val_dataloader()) == [[0, 1, 2, 3], [4]]
    assert {len(batch) for batch in values(data.train_dataloader())} == {4}


def test_the_eval_section_may_ask_for_a_tail():
    data = DataModule({**files(val=range(5)), "eval": {"sharding": {"tail": "pad"}}})
    assert values(data.val_dataloader()) == [[0, 1, 2, 3], [4, 0, 1, 2]]


def test_it_takes_objects_runs_epochs_of_any_length_whole_and_resumes():
    def make():
        loader = {"max_tokens": 16, "length_of": "tokens", "balance": "kind", "shuffle": True}
        return DataModule(
            {"seed": 183, "loader": {"workers": 0, **loader}},
            source=ragged(),
            transforms=iter([lambda sample: {**sample, "value": 1}]),
            collate=lambda samples: {"value": torch.tensor([each["value"] for each in samples])},
        )

    unbroken = fit(make(), saver("step"), max_epochs=3, num_sanity_val_steps=0)
    assert [epoch for epoch, _ in unbroken.seen] == [0] * 4 + [1] * 6 + [2] * 4
    assert sum(sum(batch) for _, batch in unbroken.seen) == 3 * 14
    assert {value for _, batch in unbroken.validated for value in batch} == {1}
    assert fit(make(), checkpoint="saved/step=9.ckpt", max_epochs=3).seen == unbroken.seen[9:]


def without_a_file():
    return DataModule(files(train=range(4)))


def without_a_share():
    splits = {"splits": {"train": 1}}
    return DataModule({"subset": splits, "loader": LOADER}, source=[{"value": 1}])


def without_a_key():
    source = datasets.DatasetDict(train=datasets.Dataset.from_dict({"value": [1]}))
    return DataModule({"loader": LOADER}, source=source)


def without_a_folder():
    write("pictures/train/cat/0.png", noise(4, 4))
    config = {"source": {"type": "images", "path": "pictures"}, "loader": LOADER}
    return DataModule(config, transforms=[lambda sample: {"value": sample["label"]}])


def with_an_empty_folder():
    write("data/train/0.jsonl", '{"value": 1}')
    write("data/val/notes.md", "")
    return DataModule({"source": {"type": "jsonl", "path": "data/${split}"}, "loader": LOADER})


@pytest.mark.parametrize(
    "make", [without_a_file, without_a_share, without_a_key, without_a_folder, with_an_empty_folder]
)
def test_a_missing_split_is_left_out_of_a_fit_and_refused_elsewhere(make, capsys):
    module = fit(make())
    assert (len(module.seen), module.validated) == (2, [])
    assert capsys.readouterr().err.count("There is no validation") == 1
    trainer = pl.Trainer(**QUIET)
    for stage, split in ((trainer.validate, "val"), (trainer.test, "test")):
        with pytest.raises(ConfigError, match=split):
            stage(module, make())


def test_any_other_error_in_the_val_split_ends_the_fit():
    config = {**files(train=range(4), val=range(4)), "eval": {"loader": {"batch_sise": 1}}}
    with pytest.raises(ConfigError, match="batch_sise"):
        fit(DataModule(config))


def test_validating_on_the_training_data_gets_a_notice(capsys):
    DataModule(files(train=range(4), val=range(4))).val_dataloader()
    assert "training data" not in capsys.readouterr().err
    DataModule({"loader": LOADER}, source=[{"value": 1}]).val_dataloader()
    assert "The val split is the training data" in capsys.readouterr().err


def test_choosing_a_split_is_refused():
    with pytest.raises(ConfigError, match="split=val has no meaning"):
        DataModule({}, "split=val")


@pytest.mark.parametrize("fails_at", [None, 1])
def test_workers_end_with_the_fit(fails_at):
    before = set(multiprocessing.active_children())
    config = files(train=range(9), val=range(4))
    data = DataModule(config, "loader.mode=process", "loader.workers=1")
    data.loader("train")
    with pytest.raises(ZeroDivisionError) if fails_at else contextlib.nullcontext():
        fit(data, fails_at=fails_at)
    assert data.loader("train").stats()["mode"] == "process"
    assert set(multiprocessing.active_children()) <= before


def test_it_can_be_sent_to_a_spawned_rank():
    data = DataModule(files(train=range(4)))
    next(iter(data.loader("train")))
    assert values(pickle.loads(pickle.dumps(data)).train_dataloader()) == [[0, 1, 2, 3]]


def test_pytorch_lightning_has_its_own():
    class Older(pytorch_lightning.LightningModule):
        def validation_step(self, batch):
            self.log("total", batch["value"].sum().float(), batch_size=1)

    data = standalone.DataModule(files(val=range(4)))
    scores = pytorch_lightning.Trainer(**QUIET).validate(Older(), data, verbose=False)
    assert scores == [{"total": 6}]


@pytest.mark.parametrize("skipped", [[3], [[3, 9]]])
def test_steps_that_are_skipped_after_a_rollback_leave_the_others_and_the_validation(skipped):
    how = {"val": numbers(1), "num_sanity_val_steps": 0, "max_epochs": 3}
    fit(numbers(5, batch_size=1), saver("step"), max_steps=2, **how)
    module = fit(numbers(5, batch_size=1, skip_steps=skipped), None, "saved/step=2.ckpt", **how)
    kept = [step for step in range(2, 15) if step != 3 and (skipped == [3] or not 3 < step < 10)]
    assert module.seen == [(step // 5, [step % 5]) for step in kept]
    assert [epoch for epoch, _ in module.validated] == sorted({step // 5 for step in kept})


def test_a_mix_that_has_changed_at_an_epochs_end_is_not_passed_over(capsys):
    def mixed(**weights):
        sources = {name: {"type": "synthetic", "size": 4} for name in weights}
        stages = [{"at": 8, "weights": {"c": 1}}] if "c" in weights else None
        return loader_of({"type": "mix", "sources": sources, "weights": weights, "stages": stages})

    fit(mixed(a=1, b=1), saver("epoch"), max_epochs=1)
    assert fit(mixed(a=1, b=3), None, "saved/step=1.ckpt").seen
    assert "- {at: 8, weights: {a: 1.0, b: 3.0}}" in capsys.readouterr().err
    with pytest.raises(ConfigError, match=r"Set source\.size=8"):
        fit(mixed(a=1, b=1, c=0), None, "saved/step=1.ckpt")
