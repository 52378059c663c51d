import gzip
import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pipelines import ConfigError, DataError
from pipelines.sources.detection import coco_file
from pipelines.testing import check_source
from pipelines.trainers.in_lightning.splits import _ABSENT
from tests.helpers import assert_same_batches, column, loader_of, write
from tests.support.decoding import decoded
from tests.support.detection import (
    BOXES,
    CATEGORIES,
    annotation,
    assert_boxes_lie_on_their_objects,
    listed,
    painted,
    save,
    write_coco,
)

FILE = "coco/annotations/instances_train2017.json"
OBJECTS = [
    annotation(4, 7, [4.25, 4, 12, 8.5], area=90.5, segmentation=[[4, 4, 16, 4, 16, 12]]),
    annotation(9, 1, [24, 16, 16, 12], area=150.0),
    annotation(4, 3, [48, 30, 10, 8], area=70.0),
    annotation(9, 3, [0, 0, 30, 30], area=400.0, iscrowd=1, segmentation={"counts": [3, 9]}),
]


def official(objects=OBJECTS, split="train", **options):
    file = FILE.replace("train", split)
    return write_coco(file, f"coco/{split}2017", objects, **options)


def coco(split="train", transforms=None, loader=(), **options):
    source = {"type": "coco", "root": "coco", **options}
    return loader_of(source, transforms, split=split, **dict(loader))


def test_it_agrees_with_pycocotools():
    truth = COCO(official())
    loader = coco(crowd="keep", extras=["area", "original_size"])
    (batch,) = loader
    assert loader.classes == [each["name"] for each in truth.loadCats(sorted(truth.getCatIds()))]
    assert batch["image_id"].tolist() == truth.getImgIds()
    assert batch["original_size"].tolist() == [[40, 60]] * 3
    for at, id in enumerate(truth.getImgIds()):
        objects = truth.loadAnns(truth.getAnnIds(imgIds=id))
        boxes = batch["boxes"][at]
        assert (boxes.dtype, batch["labels"][at].dtype) == (torch.float32, torch.int64)
        xywh = torch.cat([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], 1)
        assert xywh.tolist() == [each["bbox"] for each in objects]
        ids = [loader.source.category_ids[label] for label in batch["labels"][at]]
        assert ids == [each["category_id"] for each in objects]
        for field in ("area", "iscrowd"):
            assert batch[field][at].tolist() == [each[field] for each in objects]


def test_scaled_boxes_mapped_back_score_full_marks():
    truth, found = COCO(official()), []
    loader = coco(transforms={"scale": {"size": [64, 64]}}, extras=["original_size"])
    (batch,) = loader
    for at, id in enumerate(batch["image_id"].tolist()):
        boxes = batch["boxes"][at] * batch["original_size"][at].flip(0).repeat(2) / 64
        for (x, y, right, bottom), label in zip(boxes.tolist(), batch["labels"][at], strict=True):
            box = [x, y, right - x, bottom - y]
            found.append(annotation(id, loader.source.category_ids[label], box, score=1))
    scoring = COCOeval(truth, truth.loadRes(found), "bbox")
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)


def test_crowds_and_odd_boxes_are_told_of_until_an_option_settles_it(capsys):
    odd = [annotation(30, 1, [50, -5, 20, 15]), annotation(30, 3, [5, 5, 0, 3])]
    official([*OBJECTS, *odd])
    loader = coco()
    assert listed(loader, "labels") == [[0], [2, 1], [0]]
    assert listed(loader, "boxes")[2] == [[50, 0, 60, 10]]
    assert loader.source.facts["boxes left out"] == 2
    told = capsys.readouterr().err
    assert all(each in told for each in ("1 box as a crowd", "1 box cut", "1 box left out"))
    as_stated = coco(crowd="leave_out", clip=False)
    assert listed(as_stated, "boxes")[2] == [[50, -5, 70, 10], [5, 5, 5, 8]]
    coco(crowd="leave_out", clip=True)
    assert not capsys.readouterr().err


def test_a_class_has_one_number_in_all_splits(capsys):
    official(OBJECTS[:2], categories=CATEGORIES[:2])
    official([annotation(4, 7, [1, 1, 5, 5])], "val", categories=CATEGORIES[::2])
    train, val = coco(), coco("val")
    assert train.classes == val.classes == ["cat", "dog", "owl"]
    assert listed(train, "labels")[1] == listed(val, "labels")[1] == [2]
    assert not capsys.readouterr().err
    official([annotation(4, 1, [1, 1, 5, 5])], "val", categories=[{"id": 1, "name": "owl"}])
    val = coco("val")
    assert (val.classes, listed(val, "labels")[1]) == (coco().classes, [1])
    assert val.source.category_ids == [None, 1]


def test_classes_may_be_given():
    official(OBJECTS[:2])
    assert listed(coco(classes=["background", "owl", "cat"]), "labels") == [[2], [1], []]
    with pytest.raises(ConfigError, match=r'"owl", which source.classes lacks. Did you mean "owls'):
        coco(classes=["owls", "cat"])


def test_a_roboflow_export_keeps_its_numbers():
    categories = [{"id": 0, "name": "cat"}, {"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    for split, kind in (("train", 1), ("valid", 2)):
        objects = [annotation(9, kind, [1, 1, 5, 5])]
        write_coco(
            f"coco/{split}/_annotations.coco.json", f"coco/{split}", objects, [9], categories
        )
    assert (listed(coco(), "labels"), listed(coco("val"), "labels")) == ([[1]], [[2]])
    named = coco("val", path="${split}", annotations="${split}/_annotations.coco.json")
    assert (named.classes, listed(named, "labels")) == (["cat", "cat", "dog"], [[2]])


@pytest.mark.parametrize(
    "options", [{}, {"annotations": "annotations/instances_test2017.json", "path": "test2017"}]
)
def test_a_trainer_can_tell_that_a_split_is_absent(options):
    official()
    with pytest.raises(ConfigError, match=_ABSENT):
        coco("test", **options)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (annotation(30, 2, [1, 1, 5, 5]), "category_id 2 is not among"),
        (annotation(30, 1, [1, 1, 5]), "not four numbers"),
        (annotation(30, 1, [1, 1, 5, float("nan")]), "not four numbers"),
    ],
)
def test_a_bad_annotation_makes_a_bad_sample(fault, cause):
    official([*OBJECTS, fault])
    with pytest.raises(DataError, match=f"train2017.json, annotation 5: .*{cause}"):
        list(coco())
    skipping = coco(loader={"on_error": "skip", "max_bad_share": 1.0})
    assert column(skipping, "image_id") == [9, 4]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: content["annotations"], "has no keys"),
        (lambda content: content | {"images": content["images"] * 2}, "two items .* the id 9"),
        (lambda content: content | {"images": content["images"][:1]}, "2 annotations whose image"),
        (lambda content: content | {"annotations": [{"image_id": 4}]}, 'no annotation has a "bbox'),
    ],
)
def test_a_file_of_another_kind_is_named(change, cause):
    write(FILE, json.dumps(change(json.loads(Path(official()).read_text()))))
    with pytest.raises(DataError, match=cause):
        coco()


def test_pictures_that_are_not_there():
    official()
    os.remove("coco/train2017/000000000004.jpg")
    with pytest.raises(DataError, match=r"000000000004\.jpg"):
        list(coco())
    assert listed(coco(unpaired="leave_out"), "labels") == [[0], []]
    with pytest.raises(ConfigError, match=r"Set source\.path to the folder"):
        coco(path="annotations")


def test_text_ids_and_a_compressed_file_without_a_root():
    write_coco("a.json", "pictures", [annotation("x", 1, [1, 1, 5, 5])], [1], id="x")
    write("a.json.gz", gzip.compress(Path("a.json").read_text().encode("utf-16")))
    (batch,) = coco(root=None, path="pictures", annotations="a.json.gz")
    assert (batch["image_id"], batch["boxes"][0].tolist()) == (["x"], [[1, 1, 6, 6]])


def test_a_picture_of_another_size_than_stated():
    official([annotation(9, 1, [8, 8, 24, 16])], width=120, height=80)
    with pytest.raises(DataError, match=r"60 wide and 40 high, but .* says 120 and 80"):
        list(coco())
    assert listed(coco(other_size="scale"), "boxes")[0] == [[4, 4, 16, 12]]
    assert listed(coco(other_size="ignore"), "boxes")[0] == [[8, 8, 32, 24]]


@pytest.mark.parametrize("orientation", range(2, 9))
def test_boxes_drawn_on_the_stored_pixels_turn_with_them(orientation, capsys):
    objects = [
        annotation(9, label, [left, top, right - left, bottom - top])
        for label, (left, top, right, bottom) in zip((1, 3, 7), BOXES, strict=True)
    ]
    official(objects, ids=[9], file_name="a.png")
    exif = Image.Exif()
    exif[0x112] = orientation
    save(Path("coco/train2017/a.png"), painted(), exif=exif)
    if orientation < 5:
        assert listed(coco(), "boxes") == [BOXES]
        assert "source.drawn_on=stored" in capsys.readouterr().err
    options = {"drawn_on": "stored"} if orientation < 5 else {}
    (batch,) = coco(classes=["none", "cat", "dog", "owl"], **options)
    assert_boxes_lie_on_their_objects(batch | {"seg": batch["image"][..., 0]})
    assert not capsys.readouterr().err


def test_boxes_drawn_on_the_upright_picture_stay():
    official([annotation(9, 1, [1, 50, 5, 5])], ids=[9], width=40, height=60)
    exif = Image.Exif()
    exif[0x112] = 6
    save(Path("coco/train2017/000000000009.jpg"), painted(), exif=exif)
    assert listed(coco(), "boxes") == [[[1, 50, 6, 55]]]


def test_the_file_is_parsed_once_and_a_change_reaches_the_cache_step(monkeypatch):
    official()
    cached = {"scale": {"size": 20}, "cache": {}}
    before = listed(coco(transforms=cached), "boxes")
    with monkeypatch.context() as patch:
        patch.setattr(coco_file, "_content", None)
        assert listed(coco(transforms=cached), "boxes") == before
    write(FILE, Path(FILE).read_text().replace("[24, 16, 16, 12]", "[2, 16, 16, 12]"))
    assert listed(coco(transforms=cached), "boxes")[0] == [[1, 8, 9, 14]]


def test_it_is_a_sound_source_and_resumes():
    official()
    loader = coco(loader={"batch_size": 1, "shuffle": True})
    check_source(loader.source)
    batches = iter(loader)
    next(batches)
    again = coco(loader={"batch_size": 1, "shuffle": True})
    again.load_state_dict(loader.state_dict())
    assert listed(again, "boxes") == listed(batches, "boxes")


def test_decode_may_take_over_the_picture():
    official()
    (batch,) = decoded({"type": "coco", "root": "coco"}, {"image": {"color": "gray"}})
    assert batch["image"].shape == (3, 40, 60, 1)


def test_processes_give_lists_of_tensors_and_pad_gives_one_tensor():
    official()
    with coco(loader={"workers": 1, "mode": "process", "batch_size": 1}) as loader:
        batches = list(loader)
    assert [type(batch["boxes"]) for batch in batches] == [list] * 3
    assert [batch["boxes"][0].shape for batch in batches] == [(1, 4), (2, 4), (0, 4)]
    pad = {"pad": {"fields": ["boxes", "labels"], "value": -1, "length": 2}}
    (batch,) = coco(transforms=pad)
    assert batch["labels"].tolist() == [[0, -1], [2, 1], [-1, -1]]
    assert np.shape(batch["boxes"]) == (3, 2, 4)
    assert_same_batches([batch], list(coco(transforms=pad | {"cache": {}})))


def test_whole_ids_that_are_written_with_a_point_stay_numbers():
    file = write_coco("a.json", "pictures", [], ids=(7.0,))
    (batch,) = decoded({"type": "coco", "path": "pictures", "annotations": file}, None)
    assert batch["image_id"].tolist() == [7]
