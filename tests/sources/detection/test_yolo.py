import os

import numpy as np
import pytest

from pipelines import ConfigError, DataError
from pipelines.testing import check_source
from pipelines.trainers.in_lightning.splits import _ABSENT
from tests.helpers import loader_of, write
from tests.support.decoding import decoded
from tests.support.detection import annotation, listed, write_coco, write_yolo

LINE, BOX = "1 0.5 0.5 0.5 0.25\n", [15, 15, 45, 25]
NAMES = "names: [cat, no, 007]\n"


def yolo(split="train", loader=(), transforms=None, **options):
    source = {"type": "yolo", "path": "set", **options}
    return loader_of(source, transforms, split=split, **dict(loader))


def simple(labels, more=""):
    write_yolo("set", labels)
    write("set/data.yaml", f"train: images/train\ntest:\n{NAMES}{more}")


def test_boxes_outlines_and_pictures_without_objects(capsys):
    outline = "2.0 0.25 0.5 0.75 0.25 0.5 1\n"
    simple({"a": f"\ufeff{LINE}\r\n{outline}", "b": "", "c.1": LINE.replace(" ", "\t")})
    loader = yolo()
    assert loader.classes == ["cat", "no", "007"]
    assert listed(loader, "boxes") == [[BOX, [15, 10, 45, 40]], [], [BOX]]
    assert listed(loader, "labels") == [[1, 2], [], [1]]
    assert not capsys.readouterr().err
    check_source(loader.source)


def test_a_pose_gives_its_box():
    simple({"a": "1 0.5 0.5 0.5 0.25 0.1 0.1 0.9 0.9\n"}, "kpt_shape: [2, 2]")
    assert listed(yolo(), "boxes") == [[BOX]]


@pytest.mark.parametrize(
    ("images", "keys", "is_doubted"),
    [
        ("images/val", "path: ../datasets/set\nval: images/val", False),
        ("images/val", "path: set\nvalidation: [images/val/]", False),
        ("valid/images", "val: ../valid/images", False),
        ("images/val", "val: lists/val.txt", False),
        ("val", "val: val", False),
        ("images/val", "path: /content/gone\nval: images/val", True),
        ("valid/images", r"val: C:\gone\valid\images", True),
    ],
)
def test_the_layouts_that_people_have(images, keys, is_doubted, capsys):
    write_yolo("set", {"a": LINE}, images)
    write("set/lists/val.txt", "./images/val/a.jpg\r\n\r\n")
    write("set/mine.yaml", f"{keys}\nnc: 2\nnames:\n  1: dog\n  0: cat\n")
    loader = yolo("val")
    assert (loader.classes, listed(loader, "boxes")) == (["cat", "dog"], [[BOX]])
    assert ("source.root" in capsys.readouterr().err) == is_doubted
    assert listed(yolo("val", path="set/mine.yaml", root="set"), "boxes") == [[BOX]]
    assert not capsys.readouterr().err


def test_a_roboflow_export_is_not_confused_with_one_above_it():
    write_yolo("set", {"a": LINE}, "train/images")
    write_yolo(".", {"b": ""}, "train/images")
    write("set/data.yaml", f"train: ../train/images\n{NAMES}roboflow: {{version: 1}}")
    assert listed(yolo(), "labels") == [[1]]


@pytest.mark.parametrize(("split", "more"), [("test", ""), ("val", ""), ("val", "val: gone")])
def test_a_trainer_can_tell_that_a_split_is_absent(split, more):
    simple({"a": LINE}, more)
    with pytest.raises(ConfigError, match=_ABSENT):
        yolo(split)


def test_a_missing_label_file_shows_the_nearest(capsys):
    simple({"a": LINE, "b": None})
    write("set/labels/train/B_.txt", LINE)
    assert listed(yolo(), "labels") == [[1], []]
    assert "B_.txt" in capsys.readouterr().err
    with pytest.raises(DataError, match="1 of 2 images have no label file"):
        yolo(unlabelled="error")
    os.rename("set/labels", "set/label")
    with pytest.raises(DataError, match="2 of 2 images"):
        yolo()
    assert listed(yolo(unlabelled="background"), "labels") == [[], []]
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("3 0.5 0.5 0.5 0.5", "names go from 0 to 2"),
        ("cat 0.5 0.5 0.5 0.5", "is not numbers"),
        ("1 0.5 0.5 0.5 0.5 0.9", "has 5 numbers"),
        ("1 30 20 10 10", "no shares"),
        ("1 nan 0.5 0.5 0.5", "no shares"),
    ],
)
def test_a_bad_line_makes_a_bad_sample(line, cause):
    simple({"a": LINE, "b": LINE + line})
    with pytest.raises(DataError, match=rf"b\.txt, line 2: .*{cause}"):
        list(yolo())
    assert listed(yolo(loader={"on_error": "skip", "max_bad_share": 1.0}), "labels") == [[1]]


@pytest.mark.parametrize("names", ["names: {1: a, 2: b}", "nc: 3\nnames: [a, b]", ""])
def test_names_that_do_not_number_the_classes_are_refused(names):
    write_yolo("set", {"a": LINE})
    write("set/data.yaml", f"train: images/train\n{names}")
    with pytest.raises(ConfigError, match=r"source\.classes"):
        yolo()
    assert yolo(classes=["x", "y"]).classes == ["x", "y"]


def test_a_changed_label_reaches_the_index_and_the_cache_step():
    simple({"a": LINE})
    assert listed(yolo(transforms={"cache": {}}), "boxes") == [[BOX]]
    write("set/labels/train/a.txt", "0 1 0.5 0.5 0.25\n")
    np.testing.assert_allclose(
        listed(yolo(transforms={"cache": {}}), "boxes"), [[[45, 15, 60, 25]]]
    )


def test_given_classes_go_by_name_so_that_sources_can_be_mixed():
    simple({"a": LINE})
    write_coco("coco/train.json", "coco/train", [annotation(9, 1, [1, 2, 3, 4])], [9])
    classes = ["background", "cat", "no"]
    sources = {
        "yolo": {"type": "yolo", "path": "set", "classes": classes},
        "coco": {"type": "coco", "root": "coco", "classes": classes, "id_field": None},
    }
    steps = {"scale": {"size": 80}}
    mixed = decoded({"type": "mix", "sources": sources}, {"boxes": {"format": "xywh"}}, steps)
    assert sorted(listed(mixed, "labels")) == [[1], [2]]
    assert sorted(listed(mixed, "boxes")) == [[[2, 4, 8, 12]], [[30, 30, 90, 50]]]


def test_boxes_follow_the_geometry_in_a_mix_that_widens_their_type():
    write_yolo("y", {"a": "0 0.25 0.25 0.5 0.5"})
    write("y/data.yaml", "train: images/train\nnames: [cat]")
    other = [{"image": np.zeros((40, 60, 3), np.uint8), "boxes": np.ones((1, 4)), "labels": [0]}]
    other = {"_target_": "tests.helpers.Arrays", **{n: [v] for n, v in other[0].items()}}
    source = {"type": "mix", "sources": {"a": {"type": "yolo", "path": "y"}, "b": other}}
    batch = next(iter(decoded(source, None, {"scale": {"size": [80, 120]}}, batch_size=1)))
    assert batch["boxes"][0].tolist() == [[0, 0, 60, 40]]


@pytest.mark.parametrize("classes", [["background", "x", "y"], ["Dog", "Cat"]])
def test_classes_that_are_no_new_name_for_each_are_refused(classes):
    write_yolo("y", {"a": "0 0.5 0.5 0.2 0.2"})
    write("y/data.yaml", "train: images/train\nnames: [cat, dog]")
    with pytest.raises(ConfigError, match=r'class "cat", which source\.classes lacks'):
        decoded({"type": "yolo", "path": "y", "classes": classes}, None)


def test_label_files_whose_pictures_are_missing_are_counted(capsys):
    write_yolo("y", {"a": ""})
    write("y/labels/train/b.txt", "")
    write("y/data.yaml", "train: images/train\nnames: [cat]")
    assert len(decoded({"type": "yolo", "path": "y"}, None)) == 1
    assert "no image for 1 label file" in capsys.readouterr().err
    with pytest.raises(ConfigError, match=r"Set source.path=.*y.data\.yaml"):
        decoded({"type": "yolo", "path": "y/images"}, None)
