"""Tunes a tiny Llama: torchrun --nproc-per-node 2 examples/tune_chat.py FOLDER [KEY=VALUE ...]

Stop it at any time, and the same command goes on. For the real model, use
AutoModelForCausalLM.from_pretrained with the name of the config's tokenizer.
"""

import os
import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint

import pipelines
from pipelines.trainers.transformers import Trainer

VOCABULARY = 49_152  # SmolLM2's

if __name__ == "__main__":
    folder, overrides = sys.argv[1], ["loader.batch_size=1", *sys.argv[2:]]
    os.makedirs(folder, exist_ok=True)
    settings = TrainingArguments(
        folder,
        num_train_epochs=1,
        learning_rate=0.01,
        save_steps=4,
        save_total_limit=2,
        logging_steps=4,
        use_cpu=True,
        report_to="none",
    )
    train = pipelines.load("dataset=chat", *overrides)
    val = pipelines.load("dataset=chat", *overrides, "split=val")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=VOCABULARY, num_hidden_layers=2, **sizes))
    trainer = Trainer(model, settings, train_dataset=train)
    trainer.train(resume_from_checkpoint=get_last_checkpoint(folder))
    scores = trainer.evaluate(val)
    trainer.save_model(f"{folder}/model")
    if trainer.is_world_process_zero():
        print(scores)
    trainer.accelerator.end_training()
