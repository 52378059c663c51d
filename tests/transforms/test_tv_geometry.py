import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import pipelines
from pipelines import DataError
from tests.helpers import loader_of, noise
from tests.support.detection import (
    BOXES,
    HEIGHT,
    LABELS,
    WIDTH,
    assert_boxes_lie_on_their_objects,
    painted,
)

OURS = {"scale": {"size": 80}, "random_flip": {"p": 1}, "center_crop": {"size": [40, 56]}}
THEIRS = v2.Compose(
    [
        v2.Resize(80),
        v2.RandomHorizontalFlip(1),
        v2.CenterCrop([40, 56]),
        v2.SanitizeBoundingBoxes(labels_getter=lambda sample: sample[1]["labels"]),
    ]
)


def boxes_of(count=3, format="XYXY", size=(HEIGHT, WIDTH)):
    corners = torch.tensor(BOXES[:count]).reshape(-1, 4).float()
    boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=size)
    return v2.functional.convert_bounding_box_format(boxes, new_format=format)


def picture(count=3):
    return tv_tensors.Image(np.stack([painted(BOXES[:count], LABELS[:count])] * 3))


@pytest.mark.parametrize("format", ["XYXY", "XYWH", "CXCYWH"])
def test_a_target_moves_as_under_torchvision(format):
    masks = tv_tensors.Mask(np.stack([painted() == label for label in LABELS]))
    target = {"boxes": boxes_of(3, format), "labels": torch.tensor(LABELS), "masks": masks, "id": 7}
    target["area"] = torch.tensor([96, 192, 80])
    config = {"transforms": OURS, "loader": {"workers": 0}}
    (((_, ours),),) = pipelines.build(config, source=[(picture(), target)], collate=list)
    _, theirs = THEIRS((picture(), target))
    assert (ours["labels"].tolist(), ours["area"].tolist(), ours["id"]) == ([2], [192], 7)
    assert (ours["boxes"].format.name, ours["boxes"].canvas_size) == (format, (40, 56))
    for name in ("boxes", "masks"):
        assert type(ours[name]) is type(theirs[name])
        torch.testing.assert_close(ours[name], theirs[name])


def test_boxes_of_any_name_come_as_lists_with_their_labels():
    samples = [
        {"image": picture(n), "where": boxes_of(n), "labels": torch.tensor(LABELS[:n]).long()}
        for n in (3, 0, 1, 3)
    ]
    (batch,) = loader_of(samples, {"random_crop": {"size": 24}, "random_flip": {}})
    assert isinstance(batch["where"], list)
    found = {"seg": batch["image"][:, 0], "boxes": batch["where"], "labels": batch["labels"]}
    assert_boxes_lie_on_their_objects(found)


def test_a_mask_and_key_points_stay_on_their_pixels():
    points = tv_tensors.KeyPoints([[30, 20], [25, 17]], canvas_size=(HEIGHT, WIDTH))
    image = torch.zeros(3, HEIGHT, WIDTH, dtype=torch.uint8)
    image[:, 20, 30], image[:, 17, 25] = 1, 2
    chain = {
        "random_crop": {"size": 36},
        "random_flip": {},
        "up": {"type": "random_flip", "vertical": True},
    }
    (batch,) = loader_of([(image, tv_tensors.Mask(image[0]), points)] * 12, chain)
    for pixels, mask, own in zip(*batch, strict=True):
        assert torch.equal(pixels[0], mask)
        assert [mask[y, x].item() for x, y in own.long()] == [1, 2]


def test_boxes_for_another_size_are_refused():
    with pytest.raises(DataError, match=r'Sample 0: "boxes" is for an image of \(9, 9\)'):
        list(loader_of([{"image": picture(), "boxes": boxes_of(size=(9, 9))}], OURS))


@pytest.mark.parametrize("order", [1, -1])
def test_a_target_without_boxes_does_not_hide_the_others(order, capsys):
    samples = [(picture(), {"image_id": 1}), (picture(), {"image_id": 2, "boxes": boxes_of(1)})]
    config = {"transforms": {"random_flip": {"p": 1}}, "loader": {"workers": 0}}
    (batch,) = pipelines.build(config, source=samples[::order], collate=list)
    assert batch[::order][1][1]["boxes"].tolist() == [[44, 4, 56, 12]]
    assert not capsys.readouterr().err


@pytest.mark.parametrize(("fields", "factor"), [("thumb", 1), ("image", 2), (None, 2)])
def test_boxes_follow_only_their_own_picture(fields, factor):
    sample = {"thumb": picture()[:, :20, :20], "image": picture(), "boxes": boxes_of(1)}
    (batch,) = loader_of([sample], {"scale": {"size": 80, "fields": fields}})
    assert batch["boxes"][0].tolist() == [[factor * each for each in BOXES[0]]]


@pytest.mark.parametrize("planes", [(), (1,)])
@pytest.mark.parametrize(
    ("fields", "heights"), [("seg", (40, 80)), ("image", (80, 20)), (None, (80, 80))]
)
def test_a_mask_is_a_field_like_any_other(planes, fields, heights):
    mask = tv_tensors.Mask(painted()[::2, ::2].reshape(*planes, 20, 30) * 9)
    (batch,) = loader_of(
        [{"image": picture(), "seg": mask}], {"scale": {"size": 80, "fields": fields}}
    )
    assert (batch["image"].shape[-2], batch["seg"].shape[-2]) == heights
    assert batch["seg"].unique().tolist() == [0, 9, 18, 27]


def test_a_video_is_a_clip():
    clip = tv_tensors.Video(torch.zeros(5, 3, 8, 8, dtype=torch.uint8))
    (batch,) = loader_of([{"video": clip}], {"scale": {"size": 16}})
    assert batch["video"].shape == (1, 5, 3, 16, 16)


def instances(count, kind=tv_tensors.Mask):
    masks = kind(np.stack([painted() == 1] * count).astype(np.uint8))
    boxes = tv_tensors.BoundingBoxes([BOXES[0]] * count, format="XYXY", canvas_size=(HEIGHT, WIDTH))
    points = tv_tensors.KeyPoints(torch.ones(count, 3, 2), canvas_size=(HEIGHT, WIDTH))
    return {"boxes": boxes, "masks": masks, "points": points}


def first_after(chain, sample):
    config = {"transforms": chain, "loader": {"workers": 0}}
    return next(iter(pipelines.build(config, source=[sample], collate=list)))[0]


@pytest.mark.parametrize("count", [1, 3, 5])
@pytest.mark.parametrize("kind", [tv_tensors.Mask, torch.as_tensor])
@pytest.mark.parametrize("cached", [{}, {"cache": {"key": "k"}}])
def test_any_number_of_masks_follow_and_stay_masks(count, kind, cached, cache):
    chain = cached | {"random_flip": {"p": 1}, "to_tensor": {}, "normalize": {}}
    flat = first_after(chain, {"image": picture(), **instances(count, kind)})
    chain |= {name: {"key": "other"} for name in cached}
    _, nested = first_after(chain, (picture(), instances(count, kind)))
    for target in (flat, nested):
        assert target["masks"].tolist() == [np.fliplr(painted() == 1).tolist()] * count
        assert target["boxes"].tolist() == [[44, 4, 56, 12]] * count
        assert target["points"][0, 0].tolist() == [58, 1]


@pytest.mark.parametrize(
    "flip", ["albumentations.HorizontalFlip", "torchvision.transforms.RandomHorizontalFlip"]
)
def test_what_would_leave_them_behind_is_refused(flip):
    with pytest.raises(pipelines.ConfigError, match='not the tv_tensors in "1"'):
        first_after({"flip": {"_target_": flip}}, (picture(), instances(1)))


@pytest.mark.parametrize(
    ("target", "count"), [("PIL.ImageOps.mirror", 1), ("albumentations.InvertImg", 0)]
)
def test_what_may_leave_them_behind_is_told_of(target, count, capsys):
    first_after({"other": {"_target_": target}}, (Image.fromarray(noise(40, 60)), instances(1)))
    assert capsys.readouterr().err.count("stay where they are") == count


def test_counts_that_differ_ask_for_a_collate_function():
    with pytest.raises(DataError, match="with a collate function"):
        list(loader_of([(picture(), instances(count)) for count in (1, 2)]))
