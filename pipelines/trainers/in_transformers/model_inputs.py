"""From a loader's batch to the arguments of a model."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from transformers.trainer_pt_utils import find_batch_size
from transformers.utils import TransformersKwargs

from pipelines.core.declared import NO_LOSS
from pipelines.core.errors import ConfigError, listed
from pipelines.loader import Loader

_ADDED_BY_LOADERS = {"_valid", "_index", "_source"}


class ModelBatch(NamedTuple):
    inputs: dict[str, Any]
    rows: int
    """0 if the whole batch is filling, which is run only to keep this rank in step."""
    indices: Any
    """The field `_index`, if there is one."""


class ModelInputs:
    """Does to a batch what the Trainer's own collator does to samples, and drops filling."""

    def __init__(self, trainer: Any, loader: Loader) -> None:
        self._is_for_causal_lm = loader._is_for_causal_lm
        model = trainer.accelerator.unwrap_model(trainer.model)
        model = getattr(model, "_orig_mod", model)  # inside torch.compile
        self.model = model.get_base_model() if hasattr(model, "peft_config") else model
        parameters = inspect.signature(self.model.forward).parameters
        self._named = {*parameters, *trainer.label_names}
        if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            self._named |= {*TransformersKwargs.__annotations__, "shift_labels"}
        if trainer.compute_loss_func or trainer.label_smoother:
            self._named.add("labels")
        self._removes_unused = trainer.args.remove_unused_columns

    def __call__(self, batch: Any) -> ModelBatch:
        if not isinstance(batch, Mapping):
            raise ConfigError(
                f"A batch is a {type(batch).__name__}, and the Trainer needs named fields.\n"
                "Let the source's samples, or the collate function, give dicts."
            )
        fields = dict(batch)
        if self._is_for_causal_lm:  # whose filling has no labels
            fields["_valid"] = (fields["labels"] != NO_LOSS).any(dim=1)
        valid = torch.as_tensor(fields.get("_valid", True)).bool()
        if valid.any() and not valid.all():
            fields = {name: _rows_of(value, valid) for name, value in fields.items()}
        if "label" in fields and "label" not in self._named:
            fields.setdefault("labels", fields.pop("label"))
        inputs = {name: value for name, value in fields.items() if self._is_wanted(name)}
        if not inputs:
            raise ConfigError(
                f"The model takes none of the batch's fields: {listed(fields)}.\n"
                "Rename them, or pass remove_unused_columns=False."
            )
        rows = int(valid.sum()) if valid.ndim else find_batch_size(inputs) or 1
        return ModelBatch(inputs, rows, None if "_source" in fields else fields.get("_index"))

    def _is_wanted(self, name: str) -> bool:
        return name in self._named or not (self._removes_unused or name in _ADDED_BY_LOADERS)


def _rows_of(value: Any, valid: torch.Tensor) -> Any:
    if isinstance(value, Mapping):
        return {name: _rows_of(each, valid) for name, each in value.items()}
    if isinstance(value, torch.Tensor) and value.shape[:1] == valid.shape:
        return value[valid.to(value.device)]
    if isinstance(value, list) and len(value) == len(valid):
        return [each for each, is_kept in zip(value, valid.tolist(), strict=True) if is_kept]
    return value
