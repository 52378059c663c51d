"""ImageNet, Tiny ImageNet, Hugging Face image folders and CelebA."""

import json
import os

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from scipy.io import savemat

import pipelines
from tests.helpers import ROOT, column, write
from tests.support.pictures import shaded, shades

SYNSETS = ["n01440764", "n01443537", "n02119789"]
TRUTH = [2, 0, 2]  # the second class has no validation picture
VAL = [f"ILSVRC2012_val_{number:08}" for number in (1, 2, 3)]


def load(preset, split, *overrides):
    quiet = ["loader.workers=0", "loader.progress=false"]
    return pipelines.load(
        f"dataset={preset}", "source.path=d", f"split={split}", *quiet, *overrides
    )


def by_shade(loader, field="label"):
    batches = list(loader)
    return dict(zip(shades(batches), column(batches, field), strict=True))


def kaggle():
    rows = [
        f"{VAL[at]},{SYNSETS[TRUTH[at]]} 1 2 3 4 {SYNSETS[TRUTH[at]]} 5 6 7 8 " for at in (2, 0, 1)
    ]
    write("d/LOC_val_solution.csv", "\n".join(["ImageId,PredictionString", *rows]))
    write("d/LOC_sample_submission.csv", "ImageId,PredictionString\n")
    write("d/LOC_synset_mapping.txt", "".join(f"{each} a fish, or fox\n" for each in SYNSETS))
    write("d/ILSVRC/Annotations/CLS-LOC/val/a.xml", "")
    return "d/ILSVRC/Data/CLS-LOC/"


def devkit():
    write("d/ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt", "1\n3\n1\n")
    synsets = np.array(list(enumerate(SYNSETS[::-1], 1)), [("ILSVRC2012_ID", "O"), ("WNID", "O")])
    savemat("d/ILSVRC2012_devkit_t12/data/meta.mat", {"synsets": synsets})
    return "d/ILSVRC2012_img_"


def caffe():
    write("d/val.txt", "".join(f"{name}.JPEG {n}\n" for name, n in zip(VAL, TRUTH, strict=True)))
    return "d/"


def tensorflow():
    write("d/imagenet_2012_validation_synset_labels.txt", "".join(f"{SYNSETS[n]}\n" for n in TRUTH))
    return "d/"


@pytest.mark.parametrize("labels", [kaggle, devkit, caffe, tensorflow])
def test_imagenet_has_the_same_class_numbers_in_its_flat_validation_folder(labels, capsys):
    start = labels()
    shaded(*(f"{start}train/{each}/{each}_1.JPEG" for each in SYNSETS))
    shaded(*(f"{start}val/{name}.JPEG" for name in VAL))
    shaded(f"{start}test/ILSVRC2012_test_00000001.JPEG")
    train, val = load("imagenet", "train"), load("imagenet", "val")
    assert train.classes == val.classes == SYNSETS
    assert by_shade(train) == {0: 0, 10: 1, 20: 2}
    (batch,) = val
    assert (batch["image"].shape, batch["label"].tolist()) == ((3, 3, 224, 224), TRUTH)
    assert list(next(iter(load("imagenet", "test")))) == ["image"]
    assert column(load("imagenet", "val", f"source.path={start}val"), "label") == TRUTH
    assert not capsys.readouterr().err


def test_tiny_imagenet(capsys):
    shaded(*(f"d/train/{each}/images/{each}_0.JPEG" for each in SYNSETS))
    for each in SYNSETS:
        write(f"d/train/{each}/{each}_boxes.txt", f"{each}_0.JPEG\t0\t0\t3\t3\n")
    shaded(*(f"d/val/images/val_{at}.JPEG" for at in range(3)), "d/test/images/test_0.JPEG")
    rows = [f"val_{at}.JPEG\t{SYNSETS[n]}\t{at}\t1\t3\t3\n" for at, n in enumerate(TRUTH)]
    write("d/val/val_annotations.txt", "".join(rows))
    write("d/wnids.txt", "\n".join(SYNSETS[::-1]))
    assert by_shade(load("tiny_imagenet", "train")) == {0: 0, 10: 1, 20: 2}
    for overrides in ([], ["source.labels=val_annotations.txt"]):
        val = load("tiny_imagenet", "val", *overrides)
        assert (val.classes, column(val, "label")) == (SYNSETS, TRUTH)
    assert list(next(iter(load("tiny_imagenet", "test")))) == ["image"]
    assert not capsys.readouterr().err


def write_metadata(path, rows):
    if path.endswith("jsonl"):
        write(path, "".join(json.dumps(row) + "\n" for row in rows))
    elif path.endswith("csv"):
        pd.DataFrame(rows).to_csv(path, index=False)
    else:
        pd.DataFrame(rows).to_parquet(path)


@pytest.mark.parametrize(
    ("kind", "train", "val"),
    [
        ("csv", "train/", "validation/"),
        ("jsonl", "data/train/", "data/validation/"),
        ("parquet", "my_train_set/", "my_dev_set/"),
        ("jsonl", "train_", "validation_"),
    ],
)
@pytest.mark.parametrize("one_table", [False, True])
def test_an_image_folder_gives_every_column_for_its_own_split(kind, train, val, one_table, capsys):
    names = [f"{train}0.png", f"{train}1.png", f"{val}0.png"]
    shaded(*(f"d/{name}" for name in names))
    tables = {}
    for at, (name, label) in enumerate(zip(names, ["dog", "cat", "dog"], strict=True)):
        folder, name = ("", name) if one_table else os.path.split(name)
        row = {"file_name": name, "text": f"Photo, number {at}", "label": label, "stars": at}
        tables.setdefault(os.path.join("d", folder, f"metadata.{kind}"), []).insert(0, row)
    for path, rows in tables.items():
        write_metadata(path, rows)
    loader = load("imagefolder", "train")
    assert by_shade(loader, "text") == {0: "Photo, number 0", 10: "Photo, number 1"}
    assert by_shade(loader) == {0: 1, 10: 0}
    (batch,) = load("imagefolder", "val")
    assert list(batch) == ["image", "label", "file_name", "text", "stars"]
    assert (shades([batch]), batch["label"].tolist(), int(batch["stars"][0])) == ([20], [1], 2)
    assert "source." not in capsys.readouterr().err


def test_an_image_folder_may_have_captions_records_and_further_pictures():
    shaded("d/train/a.png", "d/train/b.png", "d/edges/a.png", "d/edges/b.png", "d/test/a.png")
    rows = [
        {"file_name": f"{name}.png", "edges": f"../edges/{name}.png", "objects": {"ids": [at]}}
        for at, name in enumerate("ab")
    ]
    write_metadata("d/train/metadata.jsonl", rows)
    decode = "+decode={edges: {type: image}, ids: {type: value, from: objects.ids}}"
    (batch,) = load("imagefolder", "train", decode, "loader.shuffle=false")
    assert "label" not in batch
    assert shades([{"image": batch["edges"]}]) == [20, 30]
    assert [int(each[0]) for each in batch["ids"]] == [0, 1]


def test_celeba(capsys):
    preset = yaml.safe_load((ROOT / "conf/dataset/celeba.yaml").read_text())
    names, files = preset["source"]["label_column"], [f"{n:06}.jpg" for n in range(1, 5)]
    signs = np.random.default_rng(0).choice([-1, 1], (4, 40))
    shaded(*(f"d/img_align_celeba/{name}" for name in files))
    rows = [name + "".join(f"{n:3}" for n in row) for name, row in zip(files, signs, strict=True)]
    write("d/list_attr_celeba.txt", "\r\n".join(["4", " ".join(names) + " ", *rows, ""]))
    parts = zip(files, "0012", strict=True)
    write("d/list_eval_partition.txt", "".join(f"{name} {part}\n" for name, part in parts))
    flags = (signs > 0).astype(int).tolist()
    train = load("celeba", "train")
    assert (train.classes, by_shade(train)) == (names, {0: flags[0], 10: flags[1]})
    assert next(iter(train))["label"].dtype == torch.int64
    assert by_shade(load("celeba", "val")) == {20: flags[2]}
    two = ["source.label_column=[Young,Bald]", "source.label_type=int"]
    assert by_shade(load("celeba", "test", *two)) == {30: signs[3, [39, 4]].tolist()}
    assert not capsys.readouterr().err


def test_an_image_folder_without_metadata_or_splits_is_for_training():
    shaded("d/cat/1.png", "d/dog/1.png")
    assert by_shade(load("imagefolder", "train")) == {0: 0, 10: 1}
    with pytest.raises(pipelines.ConfigError, match='no image to the split "test"'):
        load("imagefolder", "test")
