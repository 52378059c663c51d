import numpy as np
import pytest
import torch

from pipelines import ConfigError, DataError
from tests.helpers import Arrays, loader_of
from tests.support.detection import scenes
from tests.support.loaders import images, through
from tests.support.pictures import shaded


def marked(count, shape=(13, 17), **options):
    """Each sample is a class, and has a channel of its own that is 1, in each of 3 frames."""
    clips = [np.zeros((3, *shape, 4), np.float32) for _ in range(count)]
    for number, clip in enumerate(clips):
        clip[..., number % 4] = 1
    source = Arrays(image=[each[0] for each in clips], clip=clips, label=np.arange(count) % 4)
    mixup = {"classes": 4, "fields": ["image", "clip"], **options.pop("mixup")}
    return loader_of(source, {"mixup": mixup}, **options)


@pytest.mark.parametrize(
    "options", [{}, {"alpha": 1}, {"cutmix_alpha": 1}, {"alpha": 0.8, "cutmix_alpha": 1}]
)
def test_labels_are_the_shares_of_the_pixels_and_each_sample_weighs_one(options):
    batches = list(marked(200, mixup=options, batch_size=4))
    for batch in batches:
        assert batch["label"].dtype == torch.float32
        torch.testing.assert_close(batch["label"], batch["image"].mean((1, 2)))
        torch.testing.assert_close(batch["label"].sum(0), torch.ones(4))
        assert torch.equal(batch["clip"][:, 2], batch["image"])
    mixed = [each["image"][0] for each in batches if each["label"].max() < 1]
    cut = sum(set(each.unique().tolist()) == {0, 1} for each in mixed) / len(mixed)
    assert round(2 * cut) == ("cutmix_alpha" in options) * (2 - ("alpha" in options))


@pytest.mark.parametrize("alpha", [0.2, 4])
def test_shares_follow_the_beta_distribution(alpha):
    shares = torch.stack(
        [b["label"][0].max() for b in marked(1200, (1, 5), mixup={"alpha": alpha}, batch_size=2)]
    )
    assert abs(((shares - 0.5) ** 2).mean() - 1 / (8 * alpha + 4)) < 0.012


def test_p_leaves_batches_unmixed_and_smoothing_is_torchs():
    batches = list(marked(400, mixup={"alpha": 9, "p": 0.3, "smoothing": 0.1}, batch_size=4))
    plain = [each["label"] for each in batches if each["label"].max() > 0.92]
    assert 55 < len(plain) < 85
    logits, loss = torch.randn(4, 4), torch.nn.functional.cross_entropy
    expected = loss(logits, torch.arange(4), label_smoothing=0.1)
    torch.testing.assert_close(loss(logits, plain[0]), expected)


@pytest.mark.parametrize("options", [{"alpha": 9}, {"cutmix_alpha": 9}])
def test_no_padding_repeat_is_mixed_in(options):
    *_, last = marked(
        6, mixup=options, batch_size=4, sharding={"tail": "pad"}, shuffle=True, with_index=True
    )
    assert last["_valid"].tolist() == [True, True, False, False]
    weights = torch.bincount(last["_index"][:2] % 4, minlength=4).float()
    assert weights.max() == 1
    torch.testing.assert_close(last["label"][:2].sum(0), weights)
    torch.testing.assert_close(last["label"], last["image"].mean((1, 2)))


@pytest.mark.parametrize("planar", [{}, {"to_tensor": {}}])
def test_the_classes_are_the_sources_and_bytes_are_rounded(planar):
    shaded("d/a/0.png", "d/b/1.png", "d/c/2.png", first=100)
    (batch,) = loader_of(images("d"), planar | {"mixup": {"alpha": 5}})
    levels = batch["image"][:, 0, 0, 0] * (255 if planar else 1.0)
    expected = batch["label"] @ torch.tensor([100.0, 110, 120])
    assert 0.05 < batch["label"][0, 0] < 0.95
    torch.testing.assert_close(levels, expected, atol=1e-3 if planar else 0.5, rtol=0)


def test_vectors_and_regression_targets_are_mixed_as_they_are():
    rows = np.eye(3, dtype=np.float32)
    options = {"mixup": {"alpha": 5, "fields": "x", "label": "y"}}
    batch = through(options, x=rows, y=[1.0, 2.0, 4.0])
    torch.testing.assert_close(batch["y"], batch["x"] @ torch.tensor([1.0, 2, 4]))
    batch = through(options, x=rows, y=rows.astype(np.int64))
    torch.testing.assert_close(batch["y"], batch["x"])


def test_class_numbers_in_a_column_become_one_hot_and_others_are_refused():
    pictures = [np.zeros((5, 5, 3), np.uint8)] * 2
    batch = through({"mixup": {"classes": 3, "p": 0}}, image=pictures, label=np.array([[2], [0]]))
    assert batch["label"].tolist() == [[0, 0, 1], [1, 0, 0]]
    for labels in ([[2], [0]], [[1, 3], [0, 1]], np.ones((2, 2, 2), int)):
        with pytest.raises(ConfigError, match=r"transforms\.mixup\.label"):
            through({"mixup": {}}, image=pictures, label=np.array(labels))


def test_remapped_classes_must_be_counted_and_no_crop_may_follow_cutmix():
    shaded("d/a/0.png", "d/b/1.png", "d/c/2.png")
    with pytest.raises(ConfigError, match="classes is required"):
        list(loader_of(images("d"), {"remap": {"fields": "label", "values": {2: 1}}, "mixup": {}}))
    with pytest.raises(ConfigError, match="before=mixup"):
        loader_of(images("d"), {"mixup": {"cutmix_alpha": 1}, "center_crop": {"size": 2}})


def test_what_it_cannot_mix_is_refused(tmp_path):
    pictures = [np.zeros((5, 5, 3), np.uint8)] * 2
    with pytest.raises(ConfigError, match=r"transforms\.mixup\.classes is required"):
        through({"mixup": {}}, image=pictures, label=[0, 1])
    with pytest.raises(DataError, match=r'Sample 1: "label" is -1'):
        through({"mixup": {"classes": 2}}, image=pictures, label=[0, -1])
    with pytest.raises(ConfigError, match="holds floats"):
        through({"mixup": {"classes": 2}}, image=pictures, label=[0.0, 1.0])
    with pytest.raises(DataError, match="bring all to one size"):
        through({"mixup": {"classes": 2}}, image=[pictures[0], pictures[0][:, :4]], label=[0, 1])
    with pytest.raises(ConfigError, match="lies on the image"):
        list(scenes(tmp_path, {"mixup": {"classes": 4, "label": "labels"}}))
    with pytest.raises(ConfigError, match="would keep its first result"):
        through({"mixup": {"classes": 2}, "cache": {"key": "k"}}, image=pictures, label=[0, 1])
