import pytest
import torch

from pipelines import ConfigError, DataError
from tests.support.decoding import decoded, manifest
from tests.support.detection import (
    BOXES,
    LABELS,
    assert_boxes_lie_on_their_objects,
    painted,
    save,
    scenes,
)

CROP = {"center_crop": {"size": [20, 30]}}


@pytest.mark.parametrize(
    ("transforms", "within"),
    [
        ({"scale": {"size": 80}}, 0),
        ({"scale": {"size": [20, 120]}}, 0),
        (CROP, 0),
        ({"center_crop": {"size": [50, 20], "pad": True}}, 0),
        ({"random_crop": {"size": 20}, "random_flip": {}}, 0),
        ({"random_flip": {"p": 1.0, "vertical": True}}, 0),
        ({"random_resized_crop": {"size": 64}}, 0.51),
        ({"to_tensor": {}, "random_flip": {"p": 1.0}, **CROP}, 0),
        ({"scale": {"size": 80}, "cache": {}, "random_crop": {"size": 40}}, 0),
        ({"random_crop": {"size": 20, "fields": ["image", "seg"]}}, 0),
        ({"random_crop": {"size": 20, "fields": ["image", "seg", "boxes", "labels"]}}, 0),
    ],
)
def test_boxes_stay_on_their_objects(tmp_path, transforms, within):
    (batch,) = scenes(tmp_path, transforms, counts=(3, 3, 0, 1, 3, 3))
    assert_boxes_lie_on_their_objects(batch, within=within)
    assert {(each.dtype, each.shape[1]) for each in batch["boxes"]} == {(torch.float32, 4)}
    assert {each.dtype for each in batch["labels"]} == {torch.int64}


def test_a_box_that_is_cut_off_takes_all_its_items_with_it(tmp_path):
    more = {"twin": {"type": "per_box", "from": "labels"}}
    (batch,) = scenes(tmp_path, {"center_crop": {"size": 20}}, (3,), more)
    assert batch["boxes"][0].tolist() == [[4, 6, 20, 18]]
    assert batch["labels"][0].tolist() == batch["twin"][0].tolist() == [2]


def test_renamed_fields_still_follow(tmp_path):
    names = {"image": "photo", "boxes": "where", "labels": "what"}
    (batch,) = scenes(tmp_path, {"select": {"fields": names}, "center_crop": {"size": 20}}, (3,))
    assert (batch["where"][0].tolist(), batch["what"][0].tolist()) == ([[4, 6, 20, 18]], [2])


def test_boxes_stay_if_only_another_field_is_moved(tmp_path):
    (batch,) = scenes(tmp_path, {"scale": {"size": 10, "fields": "seg"}}, (3,))
    assert batch["boxes"][0].tolist() == BOXES


def one_scene(folder, labels):
    scenes(folder)
    source = manifest(folder / "a.jsonl", [{"image": "3.png", "boxes": BOXES, "labels": labels}])
    return decoded(source, {"image": {}, "boxes": {}}, {"center_crop": {"size": 20}})


def test_labels_may_be_text(tmp_path):
    (batch,) = one_scene(tmp_path, ["cat", "dog", "owl"])
    assert batch["labels"] == [["dog"]]


def test_labels_of_another_count_are_refused(tmp_path):
    with pytest.raises(DataError, match=r'line 1: "boxes" has 3 boxes, but "labels" has 2 items'):
        list(one_scene(tmp_path, [1, 2]))


def test_padded_boxes_are_not_left_behind(tmp_path):
    transforms = {"pad": {"fields": ["boxes", "labels"]}, "random_flip": {}}
    with pytest.raises(ConfigError, match=r"random_flip.* have been padded"):
        list(scenes(tmp_path, transforms))


def test_a_field_that_a_crop_leaves_out_of_step_is_named(tmp_path, capsys):
    save(tmp_path / "a.png", painted())
    rows = [{"image": "a.png", "boxes": BOXES[:n], "kinds": LABELS[:n]} for n in (3, 1)]
    steps = {"center_crop": {"size": 10}, "pad": {}}
    list(decoded(manifest(tmp_path / "a.jsonl", rows), {"image": {}, "boxes": {}}, steps))
    assert "set decode.kinds.type=per_box" in capsys.readouterr().err


def test_boxes_are_padded_along_one_axis_beside_pictures(tmp_path):
    (batch,) = scenes(tmp_path, {"pad": {"axes": 2}}, (3, 1))
    assert batch["boxes_mask"].tolist() == [[True] * 3, [True, False, False]]
    assert batch["labels"].tolist() == [[1, 2, 3], [1, 0, 0]]
