import os
import re

import pytest

import pipelines
from pipelines import ConfigError
from tests.helpers import write
from tests.support.pictures import images_in, labelled, shaded, shades


def lay_out(names):
    for name in names.split():
        if name.endswith((".png", ".jpg")):
            shaded(f"d/{name}")
        else:
            write(f"d/{name}", "")


@pytest.mark.parametrize(
    ("names", "fix"),
    [
        ("JPEGImages/1.jpg SegmentationClass/1.png Annotations/1.xml", "dataset=voc"),
        ("leftImg8bit/train/a/1.png gtFine/train/a/1.png", "dataset=cityscapes"),
        ("images/training/1.jpg annotations/training/1.png", "dataset=ade20k"),
        ("train2017/1.jpg val2017/2.jpg annotations/instances_val2017.json", "dataset=coco"),
        ("images/1.jpg annotations/all.json", "type: coco"),
        ("training/image_2/1.png training/label_2/1.txt testing/image_2/1.png", "type: files"),
    ],
)
def test_the_parts_of_a_known_data_set_are_no_classes(names, fix):
    lay_out(names)
    with pytest.raises(ConfigError, match=fix):
        images_in()
    assert list(next(iter(images_in(labels="none")))) == ["image"]
    assert images_in(labels="folders", by_split=False).classes


@pytest.mark.parametrize(
    ("names", "labels", "said"),
    [
        ("A/1.png A/2.png B/1.png B/2.png", [0, 0, 1, 1], "image: 'A', target: 'B'"),
        ("images/1.png gt/1_gt.png", [0, 1], "image: 'images', target: 'gt'"),
        ("trainA/1.png trainB/1.png testA/1.png testB/1.png", [0, 1, 2, 3], "'${split}A'"),
        ("pets/cat/1.png pets/dog/1.png", [0, 0], "class_level=2"),
        ("cat/1.png docs/notes.md dog/1.png", [0, 2], "without images"),
        ("cat/1.png cat/1.txt dog/1.png dog/1.txt", [0, 1], "1.txt lie beside"),
        ("cat/1.png cat/metadata.jsonl dog/1.png", [0, 1], "metadata.jsonl looks like labels"),
        ("cat/1.png dog/1.png metadata.csv", [0, 1], "metadata.csv looks like labels"),
    ],
)
def test_doubtful_folders_stay_classes(names, labels, said, capsys):
    lay_out(names)
    assert labelled()[1] == labels
    assert said in capsys.readouterr().err
    assert labelled(labels="folders")[1] == labels
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    "names",
    [
        "cat/1.png dog/1.png README.txt",
        "mask/1.png no_mask/1.png",
        "left/1.png right/2.png",
        "train_station/1.png test_tube/1.png bus/1.png car/1.png",
        "0/1.png 1/1.png",
    ],
)
def test_ordinary_class_folders_raise_no_doubt(names, capsys):
    lay_out(names)
    assert labelled()[0] == sorted(name for name in os.listdir("d") if "." not in name)
    assert not capsys.readouterr().err


def test_deeper_folders_can_be_the_classes():
    lay_out("train/x/cat/1.png train/y/cat/1.png train/y/dog/1.png val/x/dog/1.png")
    assert labelled(class_level=2) == (["cat", "dog"], [0, 0, 1])
    assert labelled(split="val", class_level=[1, 2]) == (["x/cat", "x/dog", "y/cat", "y/dog"], [1])


def test_the_config_in_the_advice_pairs_the_folders(capsys):
    shaded("d/trainA/1.png", "d/trainB/1.png", "d/testA/1.png", "d/testB/1.png")
    images_in()
    source, decode = re.search(r"(source: .*) and (decode: .*}})", capsys.readouterr().err).groups()
    config = write("advised.yaml", f"{source}\n{decode}\nloader: {{workers: 0}}\n")
    (batch,) = pipelines.build(config, "split=test")
    assert shades([batch, {"image": batch["target"]}]) == [20, 30]
