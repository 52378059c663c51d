import random

import albumentations
import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import pipelines
from pipelines import ConfigError, DataError, on_fields
from tests.helpers import Arrays, assert_same_batches, column, loader_of, noise
from tests.support.loaders import through

PICTURES = [noise(24, 32, seed) for seed in range(6)]


MASKS = [(picture[..., 0] // 64).astype(np.int64) for picture in PICTURES]


def batches(*transforms, masks=False, config=None, **options):
    source = Arrays(image=PICTURES, n=list(range(6)), **({"mask": MASKS} if masks else {}))
    config = {"transforms": config, "loader": {"workers": 0, "batch_size": 3, **options}}
    with pipelines.build(config, source=source, transforms=transforms) as loader:
        return list(loader)


@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
@pytest.mark.parametrize(
    "make",
    [
        lambda: v1.Compose([v1.CenterCrop(16), v1.ToTensor(), v1.Normalize([0.5] * 3, [0.2] * 3)]),
        lambda: v2.Compose([v2.CenterCrop(16), v2.ToImage(), v2.ToDtype(torch.float32, True)]),
        lambda: v2.Compose([v2.CenterCrop(16), v2.ToTensor()]),
        lambda: v2.Compose([v2.ToImage(), v2.CenterCrop(16)]),
    ],
)
def test_a_torchvision_pipeline_gives_what_it_gives_on_a_pil_image(make):
    expected = torch.stack([make()(Image.fromarray(picture)) for picture in PICTURES[:3]])
    assert torch.equal(batches(make())[0]["image"], expected)


@pytest.mark.parametrize("library", [v1, v2])
def test_foreign_and_built_in_transforms_mix_in_yaml(library):
    module = library.__name__
    config = {
        "crop": {"_target_": f"{module}.CenterCrop", "size": [8, 12], "fields": "image"},
        "to_tensor": {},
        "norm": {"_target_": f"{module}.Normalize", "mean": [0.5] * 3, "std": [0.5] * 3},
    }
    expected = torch.from_numpy(PICTURES[0][8:16, 10:22]).permute(2, 0, 1) / 255 * 2 - 1
    assert torch.allclose(batches(config=config)[0]["image"][0], expected, atol=1e-6)


def spin(picture):
    return picture.rotate(random.uniform(0, 90))


RANDOM = {
    "v1": v1.ColorJitter(0.5, 0.5),
    "v2": v2.Compose([v2.RandomResizedCrop(16), v2.RandAugment()]),
    "albumentations": albumentations.Compose(
        [albumentations.RandomCrop(16, 16), albumentations.GaussNoise(p=1)]
    ),
    "one of albumentations": albumentations.RandomCrop(16, 16),
    "PIL": on_fields(spin, "image", input="pil"),
    "a function": lambda sample: {**sample, "image": sample["image"] * np.random.rand()},
}


@pytest.mark.parametrize("name", RANDOM)
def test_global_draws_are_seeded_for_each_sample_and_given_back(name):
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    expected = batches(RANDOM[name])
    for execution in ({"workers": 2}, {"workers": 2, "mode": "thread"}):
        assert_same_batches(batches(RANDOM[name], **execution), expected)
    assert column(batches(RANDOM[name], batch_size=2), "image") == column(expected, "image")
    after = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    assert after == before
    loader = pipelines.build(source={"image": PICTURES[:1] * 4}, transforms=[RANDOM[name]])
    pictures = column([*loader, *loader], "image")
    assert len(set(map(str, pictures))) > 4


@pytest.mark.parametrize(
    "crop", [v2.RandomCrop(8), albumentations.Compose([albumentations.RandomCrop(8, 8)])]
)
def test_a_picture_and_its_mask_stay_aligned(crop):
    for batch in batches(crop, masks=True):
        assert batch["mask"].dtype == torch.int64
        assert batch["image"].shape == (3, 8, 8, 3)
        assert torch.equal(batch["image"][..., 0].long() // 64, batch["mask"])


def test_version_1_is_not_let_loose_on_masks():
    with pytest.raises(ConfigError, match=r"transforms\.v2"):
        batches(v1.RandomCrop(8), masks=True)


def test_functions_of_a_value_as_targets():
    config = {
        "root": {"_target_": "numpy.sqrt", "fields": "n"},
        "limit": {"_target_": "torch.clamp", "max": 2, "fields": ["n"]},
        "mirror": {"_target_": "PIL.ImageOps.mirror"},
    }
    result = batches(config=config)
    assert column(result, "n") == pytest.approx([0, 1, 2**0.5, 3**0.5, 2, 2])
    assert result[0]["image"][0].tolist() == PICTURES[0][:, ::-1].tolist()
    assert_same_batches(batches(ImageOps.mirror), batches(on_fields(np.fliplr, "image")))


def test_the_wrong_input_or_field_is_explained():
    with pytest.raises(DataError, match=r"given the ndarray in \"image\"(?s:.*)`input` to"):
        batches(on_fields(spin, "image"))
    with pytest.raises(ConfigError, match='Did you mean "image"'):
        batches(config={"a": {"_target_": "numpy.flip", "fields": "imag"}})


def test_a_plugin_class_as_a_target_keeps_its_own_fields_option():
    config = {"a": {"_target_": "pipelines.transforms.fields.Select", "fields": ["value"]}}
    assert list(next(iter(loader_of({"type": "synthetic"}, config)))) == ["value"]


@pytest.mark.parametrize("flip", [v2.RandomHorizontalFlip(1), albumentations.HorizontalFlip(p=1)])
@pytest.mark.parametrize("wrap", [False, True])
def test_every_named_field_is_transformed_as_what_it_is(flip, wrap):
    compose = v2.Compose if isinstance(flip, v2.Transform) else albumentations.Compose
    sample = {"left": PICTURES[0], "right": PICTURES[1], "truth": MASKS[0], "seg_mask": MASKS[1]}
    changed = on_fields(compose([flip]) if wrap else flip, list(sample))(sample)
    for name, value in sample.items():
        assert np.asarray(changed[name]).tolist() == value[:, ::-1].tolist()


def test_boxes_move_with_their_picture():
    boxes = tv_tensors.BoundingBoxes([[0, 0, 2, 2]], format="XYXY", canvas_size=(24, 32))
    source = [(PICTURES[0], {"boxes": boxes, "labels": torch.tensor([7])})]
    config = {"loader": {"workers": 0}}
    ((_, target),) = pipelines.build(config, source=source, transforms=[v2.RandomHorizontalFlip(1)])
    assert (target["boxes"].tolist(), target["labels"].tolist()) == ([[[30, 0, 32, 2]]], [[7]])
    params = albumentations.BboxParams("pascal_voc", ["labels"])
    flip = albumentations.Compose([albumentations.HorizontalFlip(p=1)], bbox_params=params)
    source = [{"image": PICTURES[0], "bboxes": [[0, 0, 2, 2]], "labels": [7]}]
    (batch,) = pipelines.build(config, source=source, transforms=[flip])
    assert batch["bboxes"].round().tolist() == [[[30, 0, 32, 2]]]


def test_torchvision_in_a_sequential():
    assert batches(torch.nn.Sequential(v1.CenterCrop(8)))[0]["image"].shape == (3, 8, 8, 3)


def test_albumentations_inside_a_dataset_is_seeded():
    class Augmenting(torch.utils.data.Dataset):
        def __init__(self):
            self.augment = albumentations.Compose([albumentations.RandomCrop(4, 4)])

        def __len__(self):
            return 8

        def __getitem__(self, index):
            return self.augment(image=PICTURES[0])

    dataset = torch.utils.data.Subset(Augmenting(), range(8))
    inline, forked = (list(loader_of(dataset, batch_size=4, workers=n)) for n in (0, 2))
    assert_same_batches(inline, forked)
    assert not torch.equal(inline[0]["image"], inline[1]["image"])


def test_albumentations_compose_can_be_written_in_a_config():
    flip = {"_target_": "albumentations.HorizontalFlip", "p": 1}
    one_of = {"_target_": "albumentations.OneOf", "transforms": [flip], "p": 1}
    compose = {"_target_": "albumentations.Compose", "transforms": [one_of]}
    [batch] = loader_of([{"image": noise(4, 6)}], {"augment": compose})
    assert np.array_equal(batch["image"][0], noise(4, 6)[:, ::-1])


def test_albumentations_gets_its_channels_last_after_to_tensor():
    flip = {"flip": {"_target_": "albumentations.HorizontalFlip", "p": 1.0}}
    after = through({"to_tensor": {}} | flip, image=[noise(8, 9)])["image"]
    assert after.equal(through(flip | {"to_tensor": {}}, image=[noise(8, 9)])["image"])
