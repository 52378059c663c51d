"""One pass of the Trainer's evaluation loop over a loader, with each sample counted once.

The loop expects batches of one size on all ranks, and takes the plain mean of their losses.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from pipelines.core.declared import NO_LOSS
from pipelines.core.errors import ConfigError
from pipelines.core.progress import notice
from pipelines.loader import Loader
from pipelines.trainers.in_transformers.model_inputs import ModelBatch, ModelInputs
from pipelines.trainers.in_transformers.replacing import replaced


class EvaluationRun:
    """It is the loop's data loader, and stands in for the Trainer's methods that gather."""

    def __init__(self, trainer: Any, loader: Loader) -> None:
        self._trainer, self._loader, self._accelerator = trainer, loader, trainer.accelerator
        self._prepare = ModelInputs(trainer, loader)
        self._batch = ModelBatch({}, 0, None)
        self._is_last = False
        self._losses: list[torch.Tensor] = []
        """For each step: the loss, the targets and the rows of each rank."""
        self._indices: list[torch.Tensor] = []
        self._rows = 0

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """A rank that has run out repeats a batch as filling, until all have."""
        batches = map(self._prepare, self._loader)
        batch = next(batches, None)
        spare = self._spare(batch)
        while not self._is_last:
            self._batch, batch = batch or spare, next(batches, None)
            rows, goes_on = self._gathered([self._batch.rows, batch is not None]).sum(0).tolist()
            self._rows, self._is_last = self._rows + rows, not goes_on
            if self._batch.indices is not None:
                self._indices.append(self._gather(self._on_device(self._batch.indices)).cpu())
            yield self._batch.inputs
        self._require_no_repeats()

    def through(self, loop: Callable[[Any], Any], metric_key_prefix: str) -> Any:
        trainer = self._trainer
        self._loader.seek(0, 0)  # so that every evaluation is of the same samples
        with (
            replaced(trainer.args, average_tokens_across_devices=False),
            replaced(
                trainer,
                gather_function=self._gather,
                prediction_step=partial(self._step, trainer.prediction_step),
                compute_metrics=trainer.compute_metrics
                and partial(self._metrics, trainer.compute_metrics),
                _get_num_items_in_batch=partial(self._items, trainer._get_num_items_in_batch),
                num_examples=lambda _: self._loader.num_samples,
            ),
        ):
            output = loop(self)
        if self._losses:
            output.metrics[f"{metric_key_prefix}_loss"] = self._mean_loss()
        return output._replace(num_samples=self._rows)

    def in_source_order(self, output: Any) -> Any:
        """Predictions are matched with samples by position, which a shuffle or a budget changes."""
        options = self._loader._options
        if self._indices and self._indices[0].ndim == 1:
            if self._trainer.args.eval_do_concat_batches:
                order = torch.cat(self._indices).argsort(stable=True).numpy()
                arrays = _each((output.predictions, output.label_ids), partial(_taken, order))
                return output._replace(predictions=arrays[0], label_ids=arrays[1])
        elif options.shuffle is True or options.max_tokens or options.group_by:
            notice(
                "The predictions are in the order of the loader's batches.\n"
                "For the order of the source, pass loader.with_index=true, and let a collate "
                'function keep the field "_index".'
            )
        return output

    def _spare(self, first: ModelBatch | None) -> ModelBatch:
        if not self._gathered([first is not None]).all():
            firsts = self._accelerator.gather_for_metrics([first], use_gather_object=True)
            first = next(filter(None, firsts), None)
        if first is None:
            raise ConfigError("The loader to evaluate gives no batch.\nGive it some samples.")
        return first._replace(rows=0)

    def _step(self, step: Any, model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        """Keeps the loss from the loop, which would weigh all batches alike."""
        targets = self._targets(inputs)
        loss, logits, labels = step(model, inputs, *arguments, **options)
        if loss is not None:
            rows = self._batch.rows
            figures = [float(loss), targets if rows else 0, rows]
            self._losses.append(self._gathered(figures, torch.float32))
        return None, logits, labels

    def _targets(self, inputs: dict[str, Any]) -> int:
        """What a batch's loss is the mean of: its labelled tokens, or else its rows."""
        labels = inputs.get("shift_labels", inputs.get("labels"))
        if not isinstance(labels, torch.Tensor):
            return self._batch.rows
        if labels.ndim > 1 and "shift_labels" not in inputs and _is_causal(self._prepare.model):
            labels = labels[..., 1:]
        return int((labels != NO_LOSS).sum())

    def _items(self, usual: Any, batches: list[Any], device: Any) -> Any:
        """Some releases count the first token of each row, which a causal model never predicts."""
        count = usual(batches, device)
        if count is None or self._trainer.args.n_gpu > 1:
            return count
        return torch.tensor(self._targets(batches[0]), device=device)

    def _mean_loss(self) -> float:
        losses, targets, _ = torch.cat(self._losses).double().T
        counted = targets > 0
        total = float(targets.sum())
        return float((losses * targets)[counted].sum()) / total if total else math.nan

    def _metrics(self, compute: Any, prediction: Any, **options: Any) -> Any:
        if "compute_result" in options:
            options["compute_result"] = self._is_last
        if self._losses and "loss" in self._trainer.args.include_for_metrics:
            steps = self._losses[-1:] if options else self._losses
            losses, _, rows = torch.cat(steps).T
            each_row = losses.repeat_interleave(rows.long())
            prediction = type(prediction)(
                prediction.predictions,
                prediction.label_ids,
                prediction.inputs,
                each_row if options else each_row.numpy(),
            )
        return compute(prediction, **options)

    def _gather(self, value: Any) -> Any:
        return _each(value, self._gather_rows)

    def _gather_rows(self, tensor: torch.Tensor) -> torch.Tensor:
        tensor = tensor if tensor.ndim else tensor[None]
        own = len(tensor) if self._batch.rows else 0
        if self._accelerator.num_processes == 1:
            return tensor[:own]
        sizes = self._gathered([own]).flatten().tolist()
        padded = tensor.new_zeros((max(1, *sizes), *tensor.shape[1:]))
        padded[:own] = tensor[:own]
        parts = self._accelerator.gather(padded).split(len(padded))
        return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)])

    def _gathered(self, numbers: list[Any], dtype: torch.dtype = torch.int64) -> torch.Tensor:
        """A row for each rank."""
        rows: torch.Tensor = self._accelerator.gather(self._on_device([numbers], dtype))
        return rows.cpu()

    def _on_device(self, values: Any, dtype: torch.dtype | None = None) -> torch.Tensor:
        return torch.as_tensor(values, dtype=dtype, device=self._trainer.args.device)

    def _require_no_repeats(self) -> None:
        loader, samples = self._loader, self._loader.num_samples
        may_repeat = self._accelerator.num_processes > 1 or loader._tail == "pad"
        if may_repeat and samples and self._rows > samples and not loader._options.pack:
            raise ConfigError(
                f"The ranks evaluated {self._rows:,} rows of {samples:,} samples, so some would "
                "count twice.\nUse sharding=interleaved, and let a collate function keep the "
                'field "_valid".'
            )


def _is_causal(model: Any) -> bool:
    known = set(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values())
    names = [kind.__name__ for kind in type(model).__mro__]
    return any(name in known or name.endswith("ForCausalLM") for name in names)


def _taken(order: Any, array: Any) -> Any:
    return array[order] if len(array) == len(order) else array


def _each(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, torch.Tensor | np.ndarray):
        return change(value)
    if isinstance(value, Mapping):
        return {name: _each(item, change) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_each(item, change) for item in value)
    return value
