"""Models for the transformers Trainer, and checks that run alone and on several ranks."""

import gc
from pathlib import Path

import numpy as np
import torch
from transformers import LlamaConfig, LlamaForCausalLM, TrainingArguments

import pipelines
from pipelines.trainers.transformers import Trainer
from tests.helpers import Arrays, values


class Regressor(torch.nn.Module):
    """Its weight depends on every batch, on their order and on torch's generator."""

    def __init__(self, noisy=True):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.noisy, self.seen = noisy, []

    def forward(self, value):
        if self.training:
            self.seen.append(value.tolist())
        noise = torch.rand(()) if self.training and self.noisy else 0
        return {"loss": ((self.weight * value - noise) ** 2).mean(), "logits": value * 10}


def trainer_of(train=None, val=None, folder="out", model=None, metrics=None, **settings):
    usual = {
        "num_train_epochs": 3,
        "learning_rate": 0.01,
        "save_strategy": "no",
        "logging_strategy": "no",
        "label_names": None if model else ["value"],
        "use_cpu": True,
        "report_to": "none",
        "disable_tqdm": True,
    }
    arguments = TrainingArguments(str(folder), **usual | settings)
    return Trainer(
        model or Regressor(),
        arguments,
        train_dataset=train,
        eval_dataset=val,
        compute_metrics=metrics,
    )


def trained(loader, checkpoint=None, **settings):
    trainer = trainer_of(loader, **settings)
    gc.freeze()  # each `train` collects garbage, which takes longer than the training
    try:
        trainer.train(checkpoint and str(checkpoint))
    finally:
        gc.unfreeze()
    trainer.accelerator.wait_for_everyone()
    return trainer


def assert_resumes_from_everywhere(make, folder="out", save_strategy="steps", **settings):
    unbroken = trained(make(), folder=folder, save_strategy=save_strategy, save_steps=1, **settings)
    checkpoints, seen = sorted(Path(folder).glob("checkpoint-*")), unbroken.model.seen
    assert len(checkpoints) > 1
    for checkpoint in checkpoints:
        resumed = trained(make(), checkpoint, **settings)
        assert resumed.model.seen == seen[len(seen) - len(resumed.model.seen) :], checkpoint
        assert resumed.model.weight.item() == unbroken.model.weight.item(), checkpoint
        assert resumed.state.global_step == unbroken.state.global_step
    return unbroken


def whole_epochs(loader, epochs=3):
    return [batch for _ in range(epochs) for batch in values(loader)]


def assert_scores_each_once(loader, size, **settings):
    given = []
    trainer = trainer_of(val=loader, metrics=lambda each: given.append(each) or {}, **settings)
    scores = trainer.evaluate()
    (prediction,) = given
    assert sorted(prediction.label_ids.tolist()) == list(range(size))
    assert (prediction.predictions == prediction.label_ids * 10).all()
    np.testing.assert_allclose(scores["eval_loss"], np.mean(np.arange(size) ** 2), rtol=1e-6)
    return prediction


def assert_the_loss_is_the_mean_over_tokens(**options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = LlamaConfig(vocab_size=20, num_hidden_layers=1, initializer_range=1.0, **sizes)
    model = LlamaForCausalLM(config).eval()
    texts = [np.random.default_rng(each).integers(1, 20, 2 + each * 3 % 10) for each in range(9)]
    rows = [torch.tensor(text)[None] for text in texts]
    total = sum(model(row, labels=row).loss.item() * (row.numel() - 1) for row in rows)

    def collate(samples):
        ids = [torch.as_tensor(each["input_ids"]) for each in samples]
        ids = torch.nn.utils.rnn.pad_sequence(ids, batch_first=True)
        valid = [each.get("_valid", True) for each in samples]
        return {"input_ids": ids, "labels": ids.masked_fill(ids == 0, -100), "_valid": valid}

    config = {"loader": {"workers": 0, "progress": False, **options.pop("loader")}, **options}
    loader = pipelines.build(config, source=Arrays(input_ids=texts), collate=collate)
    scores = trainer_of(val=loader, model=model).evaluate()
    expected = total / sum(len(text) - 1 for text in texts)
    np.testing.assert_allclose(scores["eval_loss"], expected, rtol=1e-5)
