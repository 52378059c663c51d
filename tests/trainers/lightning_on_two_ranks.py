"""Run by torchrun."""

import logging
from pathlib import Path

import lightning.pytorch as pl
import torch.distributed as distributed

from pipelines.trainers.lightning import DataModule
from tests.helpers import numbers
from tests.trainers.data import stream, varying
from tests.trainers.fitting import QUIET, Recorder, fit, saver

logging.disable(logging.INFO)
TWO = {"devices": 2, "strategy": "ddp"}


def of_all_ranks(batches):
    gathered = [None, None]
    distributed.all_gather_object(gathered, batches)
    return sorted(value for rank in gathered for _, batch in rank for value in batch)


for make in (varying, stream):
    options = {"accumulate_grad_batches": 2, "estimates": True, **TWO}
    unbroken = fit(make(), saver("step", make.__name__), **options)
    assert len(of_all_ranks(unbroken.seen)) == 2 * 14
    for checkpoint in sorted(Path(make.__name__).iterdir())[:2]:  # within and at the end
        resumed = fit(make(), checkpoint=checkpoint, **options)
        assert resumed.seen == unbroken.seen[len(unbroken.seen) - len(resumed.seen) :]
        assert resumed.weight.item() == unbroken.weight.item()

fit(numbers(14, batch_size=2), saver("step", "two ranks"), **TWO)  # for the test to resume alone

config = {
    "source": {"type": "synthetic", "size": 22},
    "subset": {"splits": {"train": 0.5, "val": 0.5}},
    "loader": {"batch_size": 4, "drop_last": True, "workers": 0},
}
module = Recorder()
pl.Trainer(**QUIET, **TWO).validate(module, DataModule(config), verbose=False)
validated = of_all_ranks(module.validated)
assert len(validated) == len(set(validated)) == 11

print("All held.")
distributed.destroy_process_group()
