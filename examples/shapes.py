"""What the trainer examples share: a small model, and loaders over the sample pictures.

Each example takes an output folder and then any overrides, and resumes if the folder holds a
checkpoint.
"""

import sys
from pathlib import Path
from typing import Any

import torch
from torch import nn

import pipelines

CONFIG = Path(__file__).with_name("shapes.yaml")
EPOCHS = 3
CHECKPOINT_EVERY = 2
LEARNING_RATE = 0.05


def arguments() -> tuple[Path, list[str]]:
    if len(sys.argv) < 2:
        sys.exit(f"Usage: {sys.argv[0]} OUTPUT_FOLDER [KEY=VALUE ...]")
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder, sys.argv[2:]


def make_loader(*overrides: str) -> Any:
    return pipelines.build(CONFIG, *overrides)


def make_model(classes: int) -> nn.Module:
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(8 * 4 * 4, classes))


def make_optimizer(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), lr=LEARNING_RATE, momentum=0.9)


def loss_of(model: nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    return nn.functional.cross_entropy(model(batch["image"]), batch["label"])
