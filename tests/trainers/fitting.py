"""A Lightning module whose weight depends on every batch and on their order."""

import lightning.pytorch as pl
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

QUIET = {
    "accelerator": "cpu",
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "logger": False,
}


def plain(batch):
    """The values of a batch, or of the batches of several loaders."""
    if isinstance(batch, list):
        return [each and plain(each) for each in batch]
    return batch["value"].tolist() if "value" in batch else plain(list(batch.values()))


class Recorder(pl.LightningModule):
    def __init__(self, estimates=False, fails_at=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros((), dtype=torch.float64))
        self.estimates, self.fails_at = estimates, fails_at
        self.seen, self.validated = [], []

    def training_step(self, batch):
        if self.global_step == self.fails_at:
            raise ZeroDivisionError
        self.seen.append((self.current_epoch, plain(batch)))
        return (self.weight - sum(repr(plain(batch)).encode())) ** 2

    def validation_step(self, batch):
        self.validated.append((self.current_epoch, plain(batch)))

    test_step = validation_step

    def configure_optimizers(self):
        if self.estimates:
            assert self.trainer.estimated_stepping_batches
        optimizer = torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.5)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)]


def saver(when, folder="saved"):
    options = {
        "step": {"every_n_train_steps": 1},
        "epoch": {"save_on_train_epoch_end": True},
        "validation": {"save_on_train_epoch_end": False},
    }
    return ModelCheckpoint(folder, "{step}", save_top_k=-1, **options[when])


def fit(
    data,
    callback=None,
    checkpoint=None,
    val=None,
    kind=Recorder,
    estimates=False,
    fails_at=None,
    **options,
):
    module = kind(estimates, fails_at)
    trainer = pl.Trainer(
        callbacks=callback,
        enable_checkpointing=bool(callback),
        **{"max_epochs": 2, **QUIET, **options},
    )
    trainer.fit(module, data, val, ckpt_path=checkpoint)
    module.steps = trainer.global_step
    return module
