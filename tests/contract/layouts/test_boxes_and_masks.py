from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import pipelines
from tests.helpers import noise, write
from tests.support.detection import annotation, listed, write_coco, write_yolo


def preset(name, split, *overrides, option="root"):
    chosen = [f"dataset={name}", f"source.{option}=data", f"split={split}"]
    return pipelines.load(*chosen, "loader.workers=0", "loader.progress=false", *overrides)


def test_coco(capsys):
    for split, kind in (("train", 7), ("val", 3)):
        objects = [annotation(9, kind, [15, 10, 30, 20]), annotation(4, 1, [1, 1, 9, 9], iscrowd=1)]
        write_coco(f"data/annotations/instances_{split}2017.json", f"data/{split}2017", objects)
        write(f"data/annotations/captions_{split}2017.json", "{}")
    for split, label in (("train", 2), ("val", 1)):
        (batch,) = preset("coco", split)
        assert batch["image"].shape == (3, 3, 640, 640)
        assert sorted(listed([batch], "boxes")) == [[], [], [[160, 160, 480, 480]]]
        assert sorted(listed([batch], "labels")) == [[], [], [label]]
    assert batch["image_id"].tolist() == [9, 4, 30]
    assert not capsys.readouterr().err


def test_yolo():
    write_yolo("data", {"a": "0 0.5 0.5 0.5 0.5"}, "train/images")
    write_yolo("data", {"b": "1 0.25 0.5 0.5 0.5"}, "valid/images")
    write("data/data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [cat, dog]")
    assert listed(preset("yolo", "train", option="path"), "labels") == [[0]]
    (batch,) = preset("yolo", "val", option="path")
    assert batch["image"].shape == (1, 3, 640, 640)
    assert listed([batch], "boxes") == [[[0, 160, 320, 480]]]


def stripes(*values):
    return np.repeat(np.array(values, np.uint8), 8)[:, None].repeat(8 * len(values), 1)


def test_voc():
    for name, value in (("2007_000032", 1), ("2007_000033", 15), ("2007_000039", 20)):
        write(f"data/JPEGImages/{name}.jpg", noise(24, 24))
        mask = Image.fromarray(stripes(0, value, 255))
        mask.putpalette(noise(1, 256).tobytes())
        Path("data/SegmentationClass").mkdir(exist_ok=True)
        mask.save(f"data/SegmentationClass/{name}.png")
    write("data/JPEGImages/2007_000027.jpg", noise(24, 24))  # one for detection only
    write("data/ImageSets/Segmentation/train.txt", "2007_000032\n2007_000039\n")
    write("data/ImageSets/Segmentation/val.txt", "2007_000033\n")
    (train,), (val,) = preset("voc", "train"), preset("voc", "val")
    assert (train["image"].shape, train["mask"].shape) == ((2, 3, 480, 480), (2, 480, 480))
    assert train["mask"].unique().tolist() == [0, 1, 20, 255]
    assert val["mask"].unique().tolist() == [0, 15, 255]


def test_cityscapes():
    ids = np.arange(34, dtype=np.uint8)[None].repeat(8, 0)
    for split, city in (("train", "aachen"), ("val", "lindau")):
        name = f"{split}/{city}/{city}_000000_000019"
        write(f"data/leftImg8bit/{name}_leftImg8bit.png", noise(8, 34))
        write(f"data/gtFine/{name}_gtFine_labelIds.png", ids)
        write(f"data/gtFine/{name}_gtFine_color.png", noise(8, 34))
    (train,), (val,) = preset("cityscapes", "train"), preset("cityscapes", "val")
    assert train["mask"].shape == (1, 512, 1024)
    assert train["mask"].unique().tolist() == [*range(19), 255]
    road, building, pole, sign, sky, bus, train_car, bicycle = 7, 11, 17, 20, 23, 28, 31, 33
    row = val["mask"][0, 0]
    named = row[[road, building, pole, sign, sky, bus, train_car, bicycle]]
    assert named.tolist() == [0, 2, 5, 7, 10, 15, 16, 18]
    assert (row == 255).nonzero().ravel().tolist() == [*range(7), 9, 10, 14, 15, 16, 18, 29, 30]


@pytest.mark.parametrize(("split", "folder"), [("train", "training"), ("val", "validation")])
def test_ade20k(split, folder):
    write(f"data/images/{folder}/ADE_{split}_00000001.jpg", noise(24, 24))
    write(f"data/annotations/{folder}/ADE_{split}_00000001.png", stripes(0, 1, 150))
    (batch,) = preset("ade20k", split)
    assert batch["image"].shape == (1, 3, 512, 512)
    assert batch["mask"][0, :, 0].unique_consecutive().tolist() == [255, 0, 149]


@pytest.mark.parametrize("split", ["train", "val"])
def test_image_pairs(split):
    for number in range(2):
        write(f"data/{split}/input/{number}.png", noise(260, 270, number))
        write(f"data/{split}/target/{number}.png", 255 - noise(260, 270, number))
    (batch,) = preset("image_pairs", split)
    assert batch["input"].shape == (2, 3, 256, 256)
    torch.testing.assert_close(batch["input"], 1 - batch["target"])


def test_captions():
    for name, level in (("00000/1.jpg", 0), ("00000/2.PNG", 255), ("3.webp", 128)):
        write(f"data/{name}", np.full((8, 12, 3), level, np.uint8))
        write(Path("data", name).with_suffix(".txt"), f"grey, {level}\n")
        write(Path("data", name).with_suffix(".json"), "{}")
    (batch,) = preset("captions", "train")
    levels = (batch["image"].mean((1, 2, 3)) * 255).round().int().tolist()
    assert batch["caption"] == [f"grey, {level}" for level in levels]
    assert sorted(levels) == [0, 128, 255]
