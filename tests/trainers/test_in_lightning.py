"""A loader that is passed straight to `fit`."""

import json
import logging
from pathlib import Path

import lightning.pytorch as pl
import pytest
import torch
from lightning.pytorch.callbacks import OnExceptionCheckpoint
from lightning.pytorch.tuner import Tuner
from lightning.pytorch.utilities import CombinedLoader
from torch.utils.data import DataLoader

from pipelines import ConfigError
from pipelines.loader import ON_LENGTH_ASKED
from tests.helpers import ROOT, loader_of, numbers, python, succeeded, torchrun, values
from tests.trainers.data import stream, varying, with_a_bad_sample
from tests.trainers.fitting import QUIET, Recorder, fit, saver

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def quiet():
    logging.disable(logging.INFO)
    yield
    logging.disable(logging.NOTSET)


def planned(batch_size=3):
    return numbers(14, batch_size=batch_size, shuffle=True)


def checkpoints(folder="saved"):
    paths = sorted(Path(folder).iterdir(), key=lambda path: path.stat().st_mtime_ns)
    assert paths
    return paths


def assert_goes_on(resumed, unbroken):
    assert resumed.seen == unbroken.seen[len(unbroken.seen) - len(resumed.seen) :]
    assert resumed.weight.item() == unbroken.weight.item()
    assert resumed.steps == unbroken.steps


def assert_resumes_from_everywhere(make, when="step", **options):
    unbroken = fit(make(), saver(when), **options)
    for checkpoint in checkpoints():
        assert_goes_on(fit(make(), checkpoint=checkpoint, **options), unbroken)
    return unbroken


def whole_epochs(loader, epochs=2):
    return [(epoch, batch) for epoch in range(epochs) for batch in values(loader)]


@pytest.mark.parametrize("make", [planned, stream, varying])
@pytest.mark.parametrize("when", ["step", "epoch"])
@pytest.mark.parametrize(
    "options",
    [{}, {"estimates": True, "accumulate_grad_batches": 2, "max_steps": 100}],
    ids=["plain", "estimated and accumulated"],
)
def test_it_runs_whole_epochs_and_resumes_from_any_checkpoint(make, when, options):
    unbroken = assert_resumes_from_everywhere(make, when, **options)
    assert unbroken.seen == whole_epochs(make())


@pytest.mark.parametrize("make", [planned, stream])
@pytest.mark.parametrize(
    ("when", "interval"), [("step", 2), ("validation", 1.0), ("validation", 1), ("epoch", 1.0)]
)
def test_it_resumes_around_validation_even_within_an_accumulation(make, when, interval):
    options = {"val_check_interval": interval, "accumulate_grad_batches": 2}
    assert_resumes_from_everywhere(make, when, val=numbers(4), **options)


@pytest.mark.parametrize("make", [planned, stream])
def test_the_checkpoints_of_a_resumed_run_resume_too(make):
    unbroken = fit(make(), saver("step"), accumulate_grad_batches=2)
    for first in checkpoints()[1:3]:  # within an epoch, and on its last batch
        folder = f"after {first.stem}"
        fit(make(), saver("step", folder), first, accumulate_grad_batches=2)
        for second in checkpoints(folder):
            assert_goes_on(fit(make(), checkpoint=second, accumulate_grad_batches=2), unbroken)


@pytest.mark.parametrize("make", [planned, stream])
@pytest.mark.parametrize("steps", [3, 5, 8])
def test_an_epoch_that_max_steps_cut_short_is_finished(make, steps):
    fit(make(), max_steps=steps).trainer.save_checkpoint("cut.ckpt")
    assert_goes_on(fit(make(), checkpoint="cut.ckpt", estimates=True), fit(make()))


@pytest.mark.parametrize("make", [planned, stream])
@pytest.mark.parametrize("step", [0, 4, 5, 6])
def test_the_batch_that_failed_comes_again(make, step):
    with pytest.raises(ZeroDivisionError):
        fit(make(), OnExceptionCheckpoint("saved"), fails_at=step)
    assert_goes_on(fit(make(), checkpoint=checkpoints()[0]), fit(make()))


@pytest.mark.parametrize("make", [planned, stream])
def test_it_resumes_under_limit_train_batches(make):
    unbroken = assert_resumes_from_everywhere(make, limit_train_batches=3)
    assert [epoch for epoch, _ in unbroken.seen] == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    "make",
    [
        lambda: {"long": planned(), "short": planned(7)},
        lambda: [stream(7), stream()],
        lambda: [stream(), planned(7)],
        lambda: CombinedLoader([planned(7), stream()], "max_size"),
        lambda: CombinedLoader([planned(), stream(5)], "min_size"),
    ],
    ids=["dict", "streams", "mixed", "max_size", "min_size"],
)
def test_several_loaders_resume_together(make):
    assert_resumes_from_everywhere(make)


@pytest.mark.parametrize("make", [planned, stream])
@pytest.mark.parametrize("reload", [0, 1])
def test_a_loader_from_the_users_own_datamodule_resumes(make, reload):
    class Own(pl.LightningDataModule):
        def train_dataloader(self):
            return make()

    options = {"reload_dataloaders_every_n_epochs": reload, "estimates": True}
    assert assert_resumes_from_everywhere(Own, **options).seen == whole_epochs(make())


def test_a_loader_from_the_module_resumes():
    class Own(Recorder):
        def train_dataloader(self):
            return stream()

    assert assert_resumes_from_everywhere(lambda: None, kind=Own).seen == whole_epochs(stream())


def test_it_resumes_where_whole_batches_were_skipped():
    unbroken = assert_resumes_from_everywhere(with_a_bad_sample)
    assert [batch for _, batch in unbroken.seen] == [[0], [1], [3], [4], [5]] * 2


@pytest.mark.parametrize("make", [planned, stream])
@pytest.mark.parametrize("when", ["step", "epoch"])
def test_a_checkpoint_that_lightning_wrote_by_itself_resumes(make, when):
    """As those of the first release are."""
    listener = ON_LENGTH_ASKED.pop()
    try:
        unbroken = fit(make(), saver(when), accumulate_grad_batches=2)
        if make is planned:  # after the last batch of an epoch, Lightning's counters lag by one
            fit(make(), saver(when), "saved/step=3.ckpt", accumulate_grad_batches=2)
    finally:
        ON_LENGTH_ASKED.append(listener)
    for checkpoint in checkpoints():
        resumed = fit(make(), checkpoint=checkpoint, estimates=True, accumulate_grad_batches=2)
        assert_goes_on(resumed, unbroken)


def test_validation_runs_whole_and_once_an_epoch_when_lengths_differ():
    module = fit(varying(), val=varying(), max_epochs=3, num_sanity_val_steps=0)
    assert module.validated == whole_epochs(varying(), 3)


@pytest.mark.parametrize("batch_size", [2, 4])
def test_the_batch_size_may_change_only_between_epochs(batch_size):
    fit(planned(), saver("step"))
    with pytest.raises(ConfigError, match="step 2 of epoch 0, under another batch size"):
        fit(planned(batch_size), checkpoint="saved/step=2.ckpt")
    resumed = fit(planned(batch_size), checkpoint="saved/step=5.ckpt")
    assert resumed.seen == [each for each in whole_epochs(planned(batch_size)) if each[0] == 1]


def test_a_checkpoint_without_our_state_serves_only_between_epochs():
    fit(DataLoader([{"value": each} for each in range(3)]), saver("step"))
    with pytest.raises(ConfigError, match="holds the state of 0 loaders where this fit has 1"):
        fit(planned(), checkpoint="saved/step=2.ckpt")
    assert fit(planned(), checkpoint="saved/step=3.ckpt").seen == whole_epochs(planned())[5:]


def test_other_data_and_a_lower_limit_are_refused():
    fit(planned(), saver("step"))
    with pytest.raises(ConfigError, match="data of 14 samples"):
        fit(numbers(15, batch_size=3, shuffle=True), checkpoint="saved/step=3.ckpt", estimates=True)
    with pytest.raises(ConfigError, match="same limit_train_batches"):
        fit(planned(), checkpoint="saved/step=3.ckpt", limit_train_batches=2)


def test_a_step_that_takes_two_batches_is_not_resumed_within_an_epoch():
    class Greedy(Recorder):
        def training_step(self, dataloader_iter):
            return sum(Recorder.training_step(self, next(dataloader_iter)[0]) for _ in range(2))

    fit(numbers(6, batch_size=1), saver("step"), kind=Greedy)
    with pytest.raises(ConfigError, match="taken 2 batches from dataloader_iter"):
        fit(numbers(6, batch_size=1), checkpoint="saved/step=1.ckpt", kind=Greedy)


def test_a_generator_that_runs_only_once_loses_nothing():
    def once():
        return loader_of(({"value": each} for each in range(5)), batch_size=1)

    unbroken = assert_resumes_from_everywhere(once, max_epochs=1, estimates=True)
    assert unbroken.seen == [(0, [each]) for each in range(5)]


@pytest.mark.parametrize("make", [planned, stream])
def test_training_starts_at_the_beginning_after_a_look_and_a_search_for_the_rate(make):
    loader, module = make(), Recorder()
    next(iter(loader))
    trainer = pl.Trainer(max_epochs=2, enable_checkpointing=False, **QUIET)
    Tuner(trainer).lr_find(module, loader, num_training=7, update_attr=False)
    module.seen.clear()
    trainer.fit(module, loader)
    assert module.seen == whole_epochs(make())
    assert trainer.train_dataloader is loader


def test_a_combined_loader_serves_a_second_fit():
    combined = CombinedLoader([planned()])
    unbroken = fit(combined, saver("step"))
    assert_goes_on(fit(combined, checkpoint="saved/step=7.ckpt"), unbroken)


def test_a_fit_without_our_loader_is_left_alone():
    trainer = fit(DataLoader([{"value": 1}]), val=numbers(4)).trainer
    assert trainer.callbacks == []


def test_importing_the_package_imports_no_trainer():
    code = "import json, sys, pipelines; print(json.dumps(list(sys.modules)))"
    imported = set(json.loads(succeeded(python("-c", code))))
    assert not imported & {"lightning", "pytorch_lightning", "transformers", "torch"}


def test_pytorch_lightning_resumes_too():
    import pytorch_lightning

    class Older(pytorch_lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.seen = torch.nn.Parameter(torch.zeros(())), []

        def training_step(self, batch):
            self.seen.append((self.current_epoch, batch["value"].tolist()))
            return self.weight * 1

        def configure_optimizers(self):
            assert self.trainer.estimated_stepping_batches
            return torch.optim.SGD(self.parameters(), lr=0.1)

    cut = pytorch_lightning.Trainer(max_steps=3, **QUIET)
    cut.fit(Older(), stream())
    resumed = Older()
    trainer = pytorch_lightning.Trainer(max_epochs=2, **QUIET)
    trainer.fit(resumed, stream(), ckpt_path=cut.checkpoint_callback.best_model_path)
    assert resumed.seen == whole_epochs(stream())[3:]


def test_two_ranks_resume_and_validate_each_sample_once():
    script = Path(__file__).with_name("lightning_on_two_ranks.py")
    env = {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    assert succeeded(torchrun(script, env=env)).count("All held.") == 2
    with pytest.raises(ConfigError, match="another batch size or number of ranks"):
        fit(numbers(14, batch_size=2), checkpoint="two ranks/step=2.ckpt")
    same_steps = fit(numbers(14, batch_size=4), checkpoint="two ranks/step=2.ckpt", max_epochs=1)
    assert same_steps.seen == [(0, [8, 9, 10, 11]), (0, [12, 13])]
