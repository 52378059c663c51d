import numpy as np
import pytest
import torch

import pipelines
from tests.support.decoding import decoded, manifest
from tests.support.detection import assert_boxes_lie_on_their_objects, painted, save, scenes


def as_it_is(sample):
    return sample


def as_new_arrays(sample):
    return {name: np.array(value) for name, value in sample.items()}


def as_tensors(sample):
    return {name: torch.tensor(np.array(value)) for name, value in sample.items()}


def as_lists(sample):
    return sample | {name: sample[name].tolist() for name in ("boxes", "labels") if name in sample}


PLUGINS = [as_it_is, as_new_arrays, as_tensors, as_lists]
STEPS = [
    *({"_target_": f"{__name__}.{plugin.__name__}"} for plugin in PLUGINS),
    {"type": "cache"},
    {"type": "cast", "dtype": "float32", "fields": "image"},
]
GEOMETRY = {"scale": {"size": 80}, "random_crop": {"size": 50}, "random_flip": {}}


@pytest.mark.parametrize("step", STEPS)
def test_masks_and_boxes_outlast_a_step(tmp_path, step):
    for _ in range(2):  # the second run reads the cache
        (batch,) = scenes(tmp_path, {"step": step, **GEOMETRY, "to_tensor": {}}, (0, 3, 1))
        assert (batch["seg"].shape, batch["seg"].dtype) == ((3, 50, 50), torch.int64)
        assert_boxes_lie_on_their_objects(batch)


def test_a_mask_outlasts_a_plugin_and_then_the_cache_and_a_new_name(tmp_path):
    names = {"image": "image", "seg": "y", "boxes": "boxes", "labels": "labels"}
    steps = {"own": STEPS[1], "cache": {}, "select": {"fields": names}, **GEOMETRY}
    assert_boxes_lie_on_their_objects(next(iter(scenes(tmp_path, steps))), "y")


@pytest.mark.parametrize("step", STEPS)
def test_a_depth_map_follows_after_a_step(tmp_path, step):
    save(tmp_path / "a.png", painted())
    save(tmp_path / "d.png", painted().astype(np.uint16) * 1000)
    source = manifest(tmp_path / "a.jsonl", [{"image": "a.png", "depth": "d.png"}] * 4)
    steps = {"step": step, "random_crop": {"size": 30}, "random_flip": {}}
    (batch,) = decoded(source, {"image": {}, "depth": {"type": "array"}}, steps, batch_size=4)
    assert batch["depth"].long().equal(batch["image"][..., 0].long() * 1000)


def test_normalize_leaves_a_depth_map_alone(tmp_path):
    depth = {"depth": {"type": "array", "from": "image"}}
    save(tmp_path / "a.png", painted())
    source = manifest(tmp_path / "a.jsonl", [{"image": "a.png"}])
    (batch,) = decoded(source, depth | {"image": {}}, {"to_tensor": {}, "normalize": {}})
    np.testing.assert_allclose(batch["depth"][0, 0], painted() / 255, rtol=1e-6)


def test_the_masks_of_the_images_source_are_plain_arrays(tmp_path):
    save(tmp_path / "images/a.png", painted())
    save(tmp_path / "masks/a.png", painted())
    seen = []

    def look(sample):
        seen.extend(map(type, sample.values()))
        return sample

    source = {"type": "images", "path": str(tmp_path)}
    list(pipelines.build({"source": source, "loader": {"workers": 0}}, transforms=[look]))
    assert seen == [np.ndarray] * 2
