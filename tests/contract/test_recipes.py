"""The picture recipes beside the libraries that people would otherwise use."""

import os
import re
from itertools import islice

import numpy as np
import pytest
import timm
import torch
from PIL import Image, ImageOps

import pipelines
from tests.helpers import ROOT, assert_same_batches, python, succeeded, write
from tests.support.pictures import portrait


def predictions(paths):
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    wanted = timm.data.resolve_model_data_config(model)
    side = wanted["input_size"][-1]
    transforms = {
        "scale": {"size": int(side / wanted["crop_pct"]), "interpolation": wanted["interpolation"]},
        "center_crop": {"size": side},
        "to_tensor": {},
        "normalize": {"mean": wanted["mean"], "std": wanted["std"]},
    }
    prepare = timm.data.create_transform(**wanted)
    for path in map(str, paths):
        source = {"type": "images", "path": path}
        (batch,) = pipelines.build({"source": source, "transforms": transforms})
        theirs = prepare(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
        with torch.no_grad():
            yield model(torch.stack([batch["image"][0], theirs])).softmax(1)


def test_a_pretrained_resnet_predicts_what_it_does_through_torchvision():
    ((ours, theirs),) = predictions([portrait()])
    assert ours.argmax() == theirs.argmax() == 457  # bow tie
    assert (ours - theirs).abs().max() < 0.01


def test_it_does_so_on_turned_grey_and_large_photographs(public):
    paths = [*(public / "exif").glob("*.jpg"), *(public / "image_modes").glob("*.jpg")]
    for ours, theirs in predictions(paths):
        assert ours.argmax() == theirs.argmax()
        assert (ours - theirs).abs().max() < 0.03


def test_the_detector_learns():
    printed = succeeded(
        python(ROOT / "examples/detect.py", "loader.batch_size=2", env={"STEPS": "8"})
    )
    losses = list(map(float, re.findall(r"loss (\S+)", printed)))
    assert len(losses) == 8
    assert np.mean(losses[-3:]) < 0.7 * losses[0]


@pytest.mark.parametrize(
    "preset", ["imagenet_recipe", "two_views", "multi_crop", "segmentation", "detection"]
)
def test_a_recipe_runs_on_threads_and_resumes_exactly(preset):
    arguments = f"dataset={preset}", "loader.batch_size=2", "subset.limit=6"
    with pipelines.load(*arguments, "loader.workers=2") as loader:
        steps = [(batch, loader.state_dict()) for batch in loader]
        assert loader.stats()["mode"] == "thread"
    resumed = pipelines.load(*arguments, "loader.workers=0")
    resumed.load_state_dict(steps[0][1])

    def joined(batch):
        return {name: torch.cat(v) if type(v) is list else v for name, v in batch.items()}

    assert_same_batches(list(map(joined, resumed)), [joined(batch) for batch, _ in steps[1:]])


def test_buckets_of_a_cached_mix_with_bad_files_are_mixed_up_once_on_any_ranks(cache):
    for number in range(44):
        shape = [(30, 30), (40, 20), (21, 44)][number % 7 % 3]
        pixels = np.full((*shape, 3), 5 * number, np.uint8)
        write(f"{'ab'[number % 2]}/c{number % 5}/{number:02}.png", pixels)
    write("a/c0/99.png", b"no picture")
    sources = {name: {"type": "images", "path": f"local://{os.getcwd()}/{name}"} for name in "ab"}
    config = {
        "source": {"type": "mix", "sources": sources},
        "transforms": {
            "aspect_buckets": {"size": 16, "step": 4},
            "cache": {"format": "jpeg"},
            "random_flip": {},
            "to_tensor": {},
            "mixup": {"alpha": 1, "cutmix_alpha": 1},
        },
        "loader": {"group_by": "bucket", "shuffle": True, "on_error": "skip", "workers": 0},
    }
    state, batches = None, []
    for ranks, size, steps in ((2, 4, 2), (3, 3, None)):
        for rank in range(ranks):
            sharding = {"rank": rank, "world_size": ranks, "tail": "pad"}
            with pipelines.build(
                config | {"sharding": sharding}, f"loader.batch_size={size}"
            ) as own:
                if state:
                    own.load_state_dict(state)
                batches += islice(own, steps)
                reached = own.state_dict()
        state = reached
    assert len({batch["image"].shape[2:] for batch in batches}) == 3
    labels = torch.cat([batch["label"][batch["_valid"]] for batch in batches])
    torch.testing.assert_close(labels.sum(0), torch.tensor([9.0, 9, 9, 9, 8]))
    levels = sum(batch["image"][batch["_valid"]].mean((1, 2, 3)).sum() for batch in batches) * 255
    assert abs(levels - 5 * sum(range(44))) < 2
