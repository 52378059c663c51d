"""Trainer: torchrun --nproc-per-node 2 examples/with_transformers.py OUTPUT_FOLDER"""

import torch
from shapes import CHECKPOINT_EVERY, EPOCHS, arguments, make_loader, make_model
from torch import nn
from transformers import EvalPrediction, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint

from pipelines.trainers.transformers import Trainer


class Classifier(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.model = make_model(classes)

    def forward(self, image: torch.Tensor, label: torch.Tensor) -> dict[str, torch.Tensor]:
        logits = self.model(image)
        return {"loss": nn.functional.cross_entropy(logits, label), "logits": logits}


def metrics(results: EvalPrediction) -> dict[str, float]:
    right = results.predictions.argmax(-1) == results.label_ids
    return {"accuracy": right.mean(), "scored": len(right)}


if __name__ == "__main__":
    folder, overrides = arguments()
    settings = TrainingArguments(
        str(folder),
        num_train_epochs=EPOCHS,
        learning_rate=0.003,
        save_steps=CHECKPOINT_EVERY,
        use_cpu=True,
        report_to="none",
    )
    train, val = make_loader(*overrides), make_loader(*overrides, "split=val")
    module = Classifier(len(train.classes))
    trainer = Trainer(module, settings, train_dataset=train, compute_metrics=metrics)
    trainer.train(resume_from_checkpoint=get_last_checkpoint(str(folder)))
    scores = trainer.evaluate(val)
    if trainer.is_world_process_zero():
        print(scores)
        torch.save(module.model.state_dict(), folder / "model.pt")
    trainer.accelerator.end_training()
