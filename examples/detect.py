"""Trains torchvision's Faster R-CNN for a few steps: python examples/detect.py [KEY=VALUE ...]

For your own data, pass source.path=FOLDER, or dataset=coco source.root=FOLDER transforms=detection.
"""

import os
import sys
from itertools import chain, islice, repeat

import torch
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn

import pipelines

STEPS = int(os.environ.get("STEPS", 20))


def main() -> None:
    loader = pipelines.load("dataset=detection", "loader.batch_size=4", *sys.argv[1:])
    torch.manual_seed(0)
    # torchvision keeps the class 0 for the background.
    model = fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=len(loader.classes or ()) + 1
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
    with loader:
        for step, batch in enumerate(islice(chain.from_iterable(repeat(loader)), STEPS)):
            pairs = zip(batch["boxes"], batch["labels"], strict=True)
            targets = [{"boxes": boxes, "labels": labels + 1} for boxes, labels in pairs]
            loss = sum(model(batch["image"], targets).values())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
