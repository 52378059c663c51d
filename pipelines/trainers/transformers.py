"""For the transformers Trainer, from release 4.57 on."""

import inspect
import math
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR

from pipelines.loader import Loader
from pipelines.trainers.in_transformers import refusals
from pipelines.trainers.in_transformers.evaluation import EvaluationRun
from pipelines.trainers.in_transformers.replacing import replaced
from pipelines.trainers.in_transformers.training import TrainingRun


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """Takes loaders as `train_dataset` and `eval_dataset`, and in `evaluate` and `predict`.

    Any other dataset is handled as the stock Trainer handles it.
    """

    _run: TrainingRun | None = None

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        given = inspect.signature(transformers.Trainer).bind_partial(*arguments).arguments | options
        self._has_own_collator = given.get("data_collator") is not None
        if isinstance(self.train_dataset, Loader):
            refusals.check_training(self, self.train_dataset)
        for each in refusals.eval_datasets(self):
            if isinstance(each, Loader):
                refusals.check_evaluation(self, each)

    def _inner_training_loop(self, *arguments: Any, **options: Any) -> Any:
        """By now the checkpoint has been found, and a search has set its hyperparameters."""
        usual = partial(super()._inner_training_loop, *arguments, **options)
        if not isinstance(self.train_dataset, Loader):
            return usual()
        refusals.check_training(self, self.train_dataset)
        run = TrainingRun(self, self.train_dataset, options["resume_from_checkpoint"])
        self.callback_handler.callbacks.insert(0, run)
        try:
            with replaced(self, _run=run):
                return usual()
        finally:
            self.args.gradient_accumulation_steps = run.accumulation
            self.remove_callback(run)

    def get_train_dataloader(self) -> Any:
        if self._run is not None:
            return self._run
        is_loader = isinstance(self.train_dataset, Loader)
        return self.train_dataset if is_loader else super().get_train_dataloader()

    def set_initial_training_values(self, *arguments: Any, **options: Any) -> Any:
        usual = super().set_initial_training_values(*arguments, **options)
        return usual if self._run is None else self._run.initial_values(usual)

    def _run_epoch(self, **options: Any) -> Any:
        """Releases without this method ask for the length of each epoch by themselves."""
        if self._run is not None:
            options["steps_in_epoch"] = batches = len(self._run)
            options["num_update_steps_per_epoch"] = math.ceil(batches / self._run.accumulation)
        return super()._run_epoch(**options)

    def get_batch_samples(self, epoch_iterator: Any, num_batches: int, device: Any) -> Any:
        if self._run is None:
            return super().get_batch_samples(epoch_iterator, num_batches, device)
        window = self._run.window(epoch_iterator, num_batches)
        counted = [_unlabelled(each) if self._run.is_filling(each) else each for each in window]
        items = self._get_num_items_in_batch(counted, device)
        return window, items.clamp(min=1) if isinstance(items, torch.Tensor) else items

    def training_step(self, model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        step = partial(super().training_step, model, inputs, *arguments, **options)
        if self._run is None or not self._run.is_filling(inputs):
            return step()
        # The other ranks wait for this one's gradients, so it computes zeros.
        usual = self.compute_loss
        with replaced(self, compute_loss=lambda *a, **k: usual(*a, **k) * 0):
            return step()

    def _save_checkpoint(self, model: Any, trial: Any, **options: Any) -> None:
        if self._run is not None and self.args.should_save:
            name = f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}"
            self._run.write(Path(self._get_output_dir(trial), name))
        super()._save_checkpoint(model, trial, **options)

    def _load_optimizer_and_scheduler(self, checkpoint: Any) -> None:
        """On several CPU ranks, release 4.57 loads to "cpu:0", which torch does not know."""
        device = self.args.device
        with replaced(
            self.args, _setup_devices=torch.device("cpu") if device.type == "cpu" else device
        ):
            super()._load_optimizer_and_scheduler(checkpoint)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        dataset = self.eval_dataset[dataset] if isinstance(dataset, str) else dataset
        return dataset if isinstance(dataset, Loader) else super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        is_loader = isinstance(test_dataset, Loader)
        return test_dataset if is_loader else super().get_test_dataloader(test_dataset)

    def evaluation_loop(
        self,
        dataloader: Any,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> Any:
        loop = partial(
            super().evaluation_loop,
            description=description,
            prediction_loss_only=prediction_loss_only,
            ignore_keys=ignore_keys,
            metric_key_prefix=metric_key_prefix,
        )
        if not isinstance(dataloader, Loader):
            return loop(dataloader)
        refusals.check_evaluation(self, dataloader)
        run = EvaluationRun(self, dataloader)
        output = run.through(loop, metric_key_prefix)
        return run.in_source_order(output) if description == "Prediction" else output


def _unlabelled(inputs: dict[str, Any]) -> dict[str, Any]:
    """For counting the targets of a step, to which filling adds none."""
    names = {"labels", "shift_labels"} & inputs.keys()
    return inputs | {name: inputs[name][:0] for name in names}
