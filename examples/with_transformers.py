"""Trainer: torchrun --nproc-per-node 2 examples/with_transformers.py OUTPUT_FOLDER"""

from typing import Any

import torch
from shapes import CHECKPOINT_EVERY, EPOCHS, arguments, make_loader, make_model
from torch import nn
from transformers import EvalPrediction, Trainer, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint


class PipelinesTrainer(Trainer):
    """Takes loaders as `train_dataset` and `eval_dataset`."""

    def get_train_dataloader(self) -> Any:
        return self.train_dataset

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        return self.eval_dataset if eval_dataset is None else eval_dataset

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        # The Trainer saves no loader state, but it knows the epoch and the step.
        dataloader.seek(int(self.state.epoch), num_batches)
        return dataloader


class Classifier(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.model = make_model(classes)

    def forward(self, image: torch.Tensor, label: torch.Tensor, _valid: Any = None) -> Any:
        logits = self.model(image)
        return {"loss": nn.functional.cross_entropy(logits, label), "logits": logits}


def metrics(results: EvalPrediction) -> dict[str, float]:
    labels, valid = results.label_ids
    right = (results.predictions.argmax(-1) == labels)[valid]
    return {"accuracy": right.mean(), "scored": len(right)}


def main() -> None:
    folder, overrides = arguments()
    settings = TrainingArguments(
        str(folder),
        num_train_epochs=EPOCHS,
        learning_rate=0.003,
        save_steps=CHECKPOINT_EVERY,
        save_total_limit=2,
        label_names=["label", "_valid"],
        use_cpu=True,
        report_to="none",
    )
    train = make_loader(*overrides)
    # The Trainer gathers every evaluation step, so all ranks need batches of one size.
    val = make_loader(*overrides, "split=val", "sharding.tail=pad")
    module = Classifier(len(train.classes))
    trainer = PipelinesTrainer(
        module, settings, train_dataset=train, eval_dataset=val, compute_metrics=metrics
    )
    trainer.train(resume_from_checkpoint=get_last_checkpoint(str(folder)))
    scores = trainer.evaluate()
    if trainer.is_world_process_zero():
        print(scores)
        torch.save(module.model.state_dict(), folder / "model.pt")
    trainer.accelerator.end_training()


if __name__ == "__main__":
    main()
