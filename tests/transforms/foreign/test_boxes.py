import numpy as np
import pytest

from pipelines import ConfigError
from tests.support.decoding import decoded, manifest
from tests.support.detection import (
    BOXES,
    assert_boxes_lie_on_their_objects,
    listed,
    painted,
    save,
    scenes,
)


def v2(name, **options):
    return {"_target_": f"torchvision.transforms.v2.{name}", **options}


def albumentations(name, **options):
    return {"_target_": f"albumentations.{name}", **options}


def composed(format):
    params = albumentations("BboxParams", format=format, label_fields=["labels"])
    crop = albumentations("RandomCrop", height=20, width=20)
    return albumentations("Compose", transforms=[crop], bbox_params=params)


@pytest.mark.parametrize(
    "step",
    [
        v2("RandomCrop", size=20),
        v2("RandomCrop", size=20, fields=["image", "seg"]),
        v2("Resize", size=[80, 120]),
        v2("ColorJitter", brightness=0.5),
        v2("Compose", transforms=[v2("RandomCrop", size=20), v2("ToPureTensor")]),
        albumentations("RandomCrop", height=20, width=20),
        albumentations("Compose", transforms=[albumentations("VerticalFlip")]),
        albumentations("InvertImg"),
        composed("pascal_voc"),
    ],
)
def test_boxes_follow_and_go_on_following(tmp_path, step, capsys):
    steps = {"other": step, "random_flip": {}, "center_crop": {"size": 18}}
    (batch,) = scenes(tmp_path, steps, (3, 0, 3, 1, 3, 3))
    assert_boxes_lie_on_their_objects(batch, within=1e-4)
    assert any(listed([batch], "labels"))
    assert not capsys.readouterr().err


def test_sanitizing_keeps_the_labels_in_step(tmp_path):
    step = v2("SanitizeBoundingBoxes", min_size=9, fields="image")
    (batch,) = scenes(tmp_path, {"other": step}, (3,))
    assert (listed([batch], "boxes"), listed([batch], "labels")) == ([[BOXES[1]]], [[2]])
    with pytest.raises(ConfigError, match="without saying which"):
        list(scenes(tmp_path, {"other": step | {"labels_getter": None}}, (3,)))


def test_converted_boxes_stay_a_list_and_are_moved_no_more(tmp_path):
    convert = {"other": v2("ConvertBoundingBoxFormat", format="CXCYWH")}
    assert listed(scenes(tmp_path, convert, (1, 0)), "boxes") == [[[10, 8, 12, 8]], []]
    with pytest.raises(ConfigError, match="converted from xyxy"):
        list(scenes(tmp_path, convert | {"random_flip": {}}))


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"_target_": "torchvision.transforms.RandomHorizontalFlip", "fields": "image"}, "cannot"),
        ({"_target_": "numpy.rot90", "fields": "image"}, "cannot move the boxes"),
        (composed("coco"), "Set it to pascal_voc"),
    ],
)
def test_what_would_leave_boxes_behind_is_refused(tmp_path, step, cause):
    with pytest.raises(ConfigError, match=cause):
        list(scenes(tmp_path, {"other": step}))


def halved(sample):
    return sample | {"image": sample["image"][::2, ::2]}


@pytest.mark.parametrize(
    "step", [{"_target_": "numpy.fliplr", "fields": "image"}, {"_target_": f"{__name__}.halved"}]
)
def test_what_may_leave_boxes_behind_is_told_of_once(tmp_path, step, capsys):
    list(scenes(tmp_path, {"other": step}, batch_size=1))
    assert capsys.readouterr().err.count('boxes in "boxes"') == 1


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
@pytest.mark.parametrize("flip", [v2("RandomHorizontalFlip"), albumentations("HorizontalFlip")])
def test_a_depth_map_follows_and_goes_on_following(tmp_path, flip, dtype):
    save(tmp_path / "a.png", painted())
    save(tmp_path / "d.tif", painted().astype(dtype) * 1000)
    source = manifest(tmp_path / "a.jsonl", [{"image": "a.png", "depth": "d.tif"}] * 4)
    steps = {"other": flip, "random_crop": {"size": 30}}
    (batch,) = decoded(source, {"image": {}, "depth": {"type": "array"}}, steps)
    assert batch["depth"].numpy().dtype == dtype
    assert batch["depth"].long().equal(batch["image"][..., 0].long() * 1000)


@pytest.mark.parametrize("together", [False, True])
def test_an_iou_crop_keeps_the_labels_in_step(tmp_path, together):
    steps = {"crop": v2("RandomIoUCrop"), "sanitize": v2("SanitizeBoundingBoxes")}
    steps = {"both": v2("Compose", transforms=list(steps.values()))} if together else steps
    batches = list(scenes(tmp_path, steps, (3, 0, 1, 3) * 8, batch_size=1))
    assert {len(each) for each in listed(batches, "labels")} == {0, 1, 2, 3}
    for batch in batches:
        for box, label in zip(batch["boxes"][0].long(), batch["labels"][0], strict=True):
            assert batch["seg"][0, box[1] : box[3], box[0] : box[2]].unique() == label
