import numpy as np
import pytest
import simplejpeg
import torch
from PIL import Image

from pipelines import ConfigError, DataError
from pipelines.transforms import views
from tests.helpers import Arrays, assert_same_batches, loader_of, noise, write
from tests.support.detection import assert_boxes_lie_on_their_objects, scenes
from tests.support.loaders import images, through
from tests.support.pictures import coordinates

CROP = {"random_crop": {"size": 8}}
THEIRS = {"crop": {"_target_": "torchvision.transforms.v2.RandomCrop", "size": 8}}
OLD = {"crop": {"_target_": "torchvision.transforms.RandomCrop", "size": 8}}
ALBUMENTATIONS = {"crop": {"_target_": "albumentations.RandomCrop", "height": 8, "width": 8}}
OWN = {"crop": {"_target_": f"{__name__}.cropped_in_place"}}


def cropped_in_place(sample, rng):
    top, left = rng.integers(190, size=2)
    crop = sample["image"][top : top + 8, left : left + 8].copy()
    sample["image"][...] = 255
    return {"image": crop}


def folder(count=6):
    for number in range(count):
        write(f"d/c{number % 2}/{number}.png", coordinates(200, 200) + np.uint8([0, 0, number]))
    return images("d")


def two_names(steps, count=3):
    return {"views": {"one": {"transforms": steps}, "many": {"count": count, "transforms": steps}}}


@pytest.mark.parametrize("steps", [CROP, THEIRS, OLD, ALBUMENTATIONS, OWN])
@pytest.mark.parametrize("in_memory", [False, True])
def test_every_view_of_every_sample_draws_on_its_own_and_again_the_same(steps, in_memory):
    source = folder()
    if in_memory:
        (whole,) = loader_of(source)
        source = Arrays(image=list(whole["image"].numpy()), label=whole["label"].numpy())
    loader = loader_of(source, two_names(steps))
    (batch,), (later,) = loader, loader
    assert {name: tuple(each.shape) for name, each in batch.items()} == {
        "one": (6, 8, 8, 3),
        "many": (6, 3, 8, 8, 3),
        "label": (6,),
    }
    both = torch.cat([batch["one"][:, None], batch["many"], later["many"]], 1)
    assert len(both[:, :, 0, 0, :2].reshape(-1, 2).unique(dim=0)) == 42
    assert both[:, :, 0, 0, 2].tolist() == [[n] * 7 for n in (0, 2, 4, 1, 3, 5)]
    with loader_of(source, two_names(steps), batch_size=4, workers=2) as other:
        assert torch.equal(torch.cat([each["many"] for each in other]), batch["many"])


def test_a_picture_is_decoded_once_even_in_parts(monkeypatch):
    for number in range(5):
        write(f"{number}.jpg", noise(40, 50, number))
    chain = two_names({"random_resized_crop": {"size": 8}, "gaussian_blur": {}, "to_tensor": {}})
    whole, calls, decode = list(loader_of(images("."), chain)), [], simplejpeg.decode_jpeg
    monkeypatch.setattr(
        simplejpeg, "decode_jpeg", lambda *a, **k: calls.append(1) or decode(*a, **k)
    )
    monkeypatch.setattr(views, "_VALUES_AT_A_TIME", 13_000)
    assert_same_batches(list(loader_of(images("."), chain)), whole)
    assert len(calls) == 5


@pytest.mark.parametrize("count", [2, 3, 8])
@pytest.mark.parametrize("picture", [noise(20, 20), noise(20, 20)[..., 0]])
def test_to_tensor_and_normalize_may_stand_inside_or_after(count, picture):
    last = {"to_tensor": {}, "normalize": {"mean": 0.5, "std": 0.2}}
    columns = {"image": [picture] * 2, "mask": [np.ones((20, 20), np.uint8)] * 2}
    inside = through(two_names(CROP | last, count), **columns)
    assert inside["many"].shape == (2, count, picture.size // 400, 8, 8)
    assert inside["many_mask"].shape == (2, count, 8, 8)
    assert_same_batches([through(two_names(CROP, count) | last, **columns)], [inside])


@pytest.mark.parametrize("fields", [None, ["image", "seg"], ["image", "seg", "boxes"]])
def test_each_view_has_its_own_mask_and_boxes(tmp_path, fields):
    view = {"transforms": {"random_crop": {"size": 24}, "random_flip": {}}}
    (batch,) = scenes(
        tmp_path, {"views": {"weak": view, "strong": view, "fields": fields}, "to_tensor": {}}
    )
    assert not torch.equal(batch["weak_seg"], batch["strong_seg"])
    for name in ("weak", "strong"):
        own = {field: batch[f"{name}_{field}"] for field in ("seg", "boxes", "labels")}
        assert_boxes_lie_on_their_objects(own)
        assert torch.equal((batch[name][:, 0] * 255).round().long(), own["seg"])
    with pytest.raises(ConfigError, match="a name of its own"):
        list(scenes(tmp_path, {"views": {"weak": view | {"count": 2}}}))


def painted_over(sample):
    sample["image"].paste("red", (0, 0, 9, 9))
    return sample


def test_views_share_no_pil_image():
    own = {"a": {"transforms": {"paint": {"_target_": f"{__name__}.painted_over"}}}, "b": {}}
    batch = through({"views": own}, image=[Image.new("RGB", (9, 9))])
    assert (batch["a"].max(), batch["b"].max()) == (255, 0)


def test_other_arrays_have_views_too():
    clip = {"random_clip": {"length": 3}}
    batch = through(
        {"views": {"audio": {"count": 5, "transforms": clip}}}, audio=[np.arange(999.0)]
    )
    assert batch["audio"].shape == (1, 5, 3)
    assert len(batch["audio"][0, :, 0].unique()) == 5


def test_only_and_the_cache_step_work_as_elsewhere(cache):
    steps = {"random_crop": {"size": 8, "only": "train"}, "scale": {"size": 5, "only": "eval"}}
    chain = {"cache": {}} | two_names(steps)
    assert next(iter(loader_of(folder(), chain, split="val")))["one"].shape == (6, 5, 5, 3)
    assert_same_batches(
        list(loader_of(folder(), chain)), list(loader_of(folder(), two_names(steps)))
    )


def test_a_bad_sample_is_named_or_skipped():
    source = Arrays(image=[noise(9, 9), noise(9, 9), noise(5, 9)])
    chain = {"views": {"many": {"count": 4, "transforms": CROP}}}
    with pytest.raises(DataError, match="Sample 2: the image is 5 x 9"):
        list(loader_of(source, chain))
    assert [len(each["many"]) for each in loader_of(source, chain, on_error="skip")] == [2]


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        ({"views": {}}, "has no view"),
        ({"views": {"count": 2, "transforms": CROP}}, "views.count is no view"),
        ({"views": {"a": {"cuont": 2}}}, 'views.a.cuont is not an option. Did you mean "count"'),
        ({"views": {"a": {"transforms": {"scale": {"size": 0}}}}}, "views.a.transforms.scale.size"),
        ({"views": {"a": {"transforms": {"pad": {}}}}}, "cannot be part of a view"),
        ({"views": {"label": {}}}, "would replace the field"),
        (two_names(CROP) | {"random_flip": {}}, 'random_flip stands after "views"'),
        (two_names(CROP) | THEIRS, 'crop stands after "views"'),
        (two_names(CROP) | {"cache": {"key": "k"}}, "transforms.cache.before=views"),
    ],
)
def test_mistakes_are_named(chain, message):
    with pytest.raises(ConfigError, match=message):
        through(chain, image=[noise(9, 9)], label=[0])
