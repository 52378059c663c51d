import os
import unicodedata

import numpy as np
import pytest
import torch

from pipelines import ConfigError, DataError
from tests.helpers import column, loader_of, noise, write
from tests.support.loaders import images


def test_links_that_lead_back_add_no_picture_and_no_class():
    for path in ("d/train/cat/1.png", "elsewhere/2.png", "d/test/cat/3.png"):
        write(path, noise(2, 2))
    links = {"dog": "../../elsewhere", "again": ".", "kitten": "cat", "cat/up": "../.."}
    for link, target in links.items():
        os.symlink(target, f"d/train/{link}")
    loader = loader_of({"type": "images", "path": "d"})
    assert (loader.classes, column(loader, "label")) == (["cat", "dog"], [0, 1])


def pictures(*paths):
    for path in paths:
        write(path, noise(4, 6))


def labels_of(path, split="train", **options):
    loader = loader_of(images(path, **options), split=split)
    return loader.classes, column(loader, "label")


def test_class_folders_give_labels_and_other_files_are_counted():
    pictures("d/dog/1.png", "d/cat/10.png", "d/cat/deep/2.PNG", "d/.ipynb_checkpoints/1.png")
    write("d/cat/Thumbs.db", b"x")
    write("d/cat/._1.jpg", b"x")
    loader = loader_of(images("d"))
    (batch,) = loader
    assert loader.classes == ["cat", "dog"]
    assert batch["label"].tolist() == [0, 0, 1]
    assert (batch["label"].dtype, batch["image"].dtype) == (torch.int64, torch.uint8)
    assert batch["image"].shape == (3, 4, 6, 3)
    assert loader.source.facts["files passed over"] == 1


def test_splits_share_one_class_list_however_they_are_named():
    pictures("d/train/ant/1.png", "d/train/cat/1.png", "d/Testing/cat/1.png", "d/valid/bee/1.png")
    classes = ["ant", "bee", "cat"]
    assert labels_of("d") == labels_of("d/train") == (classes, [0, 2])
    assert labels_of("d", "test") == labels_of("d/Testing") == (classes, [2])
    assert labels_of("d", "val") == (classes, [1])
    with pytest.raises(ConfigError, match='no folder for the split "tset"'):
        labels_of("d", "tset")


def test_a_glob_over_one_class_keeps_the_labels_of_its_folders():
    pictures("d/train/ant/1.png", "d/train/cat/1.jpg", "d/test/bee/1.png")
    assert labels_of("d/train/*/*.jpg") == (["ant", "bee", "cat"], [2])


def test_a_class_may_be_called_train():
    pictures("d/bus/1.png", "d/train/1.png")
    assert labels_of("d") == (["bus", "train"], [0, 1])


def test_given_classes_fix_the_order_and_must_cover_the_data():
    pictures("d/cat/1.png", "d/dog/1.png")
    assert labels_of("d", classes=["dog", "eel", "cat"])[1] == [2, 0]
    with pytest.raises(DataError, match=r'dog/1\.png has the class "dog"'):
        labels_of("d", classes=["cat"])


def test_a_flat_folder_has_no_labels_and_a_stray_picture_is_named():
    pictures("d/1.png")
    loader = loader_of(images("d"))
    assert (loader.classes, list(next(iter(loader)))) == (None, ["image"])
    pictures("d/cat/1.png")
    with pytest.raises(DataError, match=r"d/1\.png lies in no class folder"):
        loader_of(images("d"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.csv", "file,label\nb.png,cat\na.png,dog\n"),
        ("labels.csv", "b.png,cat\na.png,dog\n"),
        ("train.csv", "Label;size;id\r\ncat;1;b\r\ndog ;2;a\r\n"),
        ("labels.tsv", "path\tanimal\nimages\\b.png\tcat\n./images/a.png\tdog\n"),
    ],
)
def test_a_table_beside_images_gives_labels(name, content):
    pictures("d/images/a.png", "d/images/b.png")
    write(f"d/{name}", content)
    assert labels_of("d") == (["cat", "dog"], [1, 0])


@pytest.mark.parametrize(
    ("cells", "options", "classes", "expected"),
    [
        (["cat", "cat-dog", "dog"], {}, ["cat", "dog"], [[1, 0], [1, 1], [0, 1]]),
        (["cat-dog", "dog", "cat-dog"], {}, ["cat", "dog"], [[1, 1], [0, 1], [1, 1]]),
        (["a-b", "b-c", "c-a"], {}, ["a", "b", "c"], [[1, 1, 0], [0, 1, 1], [1, 0, 1]]),
        (["cat|dog", "", "dog"], {}, ["cat", "dog"], [[1, 1], [0, 0], [0, 1]]),
        (["t-shirt", "shirt", "coat"], {}, ["coat", "shirt", "t-shirt"], [2, 1, 0]),
        (["sea lion", "lion", "sea cow"], {}, ["lion", "sea cow", "sea lion"], [2, 0, 1]),
        (["a", "a-b", "b"], {"label_separator": ""}, ["a", "a-b", "b"], [0, 1, 2]),
        (["a", "b", "b"], {"label_separator": "+"}, ["a", "b"], [[1, 0], [0, 1], [0, 1]]),
        (["3", "1", "1"], {}, ["0", "1", "2", "3"], [3, 1, 1]),
        (["-1", "1", "1"], {}, ["-1", "1"], [0, 1, 1]),
    ],
)
def test_several_classes_to_a_picture_give_multi_hot_vectors(cells, options, classes, expected):
    pictures("d/images/0.png", "d/images/1.png", "d/images/2.png")
    write("d/labels.csv", "id,label\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))
    assert labels_of("d", **options) == (classes, expected)


def test_tables_of_sibling_splits_agree_on_classes_and_on_multi_hot():
    pictures("d/train/images/a.png", "d/train/images/b.png", "d/test/images/a.png")
    write("d/train/labels.csv", "file,label\na.png,cat-dog\nb.png,cat\n")
    write("d/test/labels.csv", "file,label\na.png,dog\n")
    assert labels_of("d", "test") == (["cat", "dog"], [[0, 1]])


def test_a_label_file_for_each_picture():
    korean = "고양이"
    pictures(f"d/images/{unicodedata.normalize('NFD', korean)}.png", "d/images/b.x.png")
    write(f"d/labels/{korean}.txt", "cat\r\n".encode("utf-8-sig"))
    write("d/labels/b.x.txt", "dog\ncat\n")
    assert labels_of("d") == (["cat", "dog"], [[1, 1], [1, 0]])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a.png,cat\n", r"b\.png has no row"),
        ("a.png,cat\nb.png,cat\nc.png,dog\n", r'line 4: "c\.png" is not in'),
        ("a.png,cat\nb.png,\n", r"b\.png has an empty label"),
    ],
)
def test_a_table_that_does_not_fit_its_pictures_is_refused(table, message):
    pictures("d/images/a.png", "d/images/b.png")
    write("d/labels.csv", "file,label\n" + table)
    with pytest.raises(DataError, match=message):
        labels_of("d")


@pytest.mark.parametrize("folder", ["masks", "labels"])
def test_masks_follow_their_pictures_and_keep_their_class_numbers(folder):
    mask = np.kron(np.random.default_rng(0).choice([0, 7, 200], (3, 4)), np.ones((40, 40)))
    for number in range(4):
        write(f"d/images/{number}.png", np.dstack([mask] * 3).astype(np.uint8))
        write(f"d/{folder}/{number}.png", mask.astype(np.uint8))
    chain = {"scale": {"size": 90}, "random_crop": {"size": 64}, "random_flip": {}, "to_tensor": {}}
    (batch,) = loader_of(images("d"), chain)
    assert (batch["mask"].dtype, batch["mask"].shape) == (torch.int64, (4, 64, 64))
    assert set(batch["mask"].unique().tolist()) <= {0, 7, 200}
    assert not torch.equal(batch["mask"][0], batch["mask"][1])
    assert ((batch["image"][:, 0] * 255).round() == batch["mask"]).float().mean() > 0.85


def test_a_missing_or_misfitting_mask_is_named():
    pictures("d/images/a.png", "d/images/b.png")
    write("d/masks/a.png", np.zeros((4, 6), np.uint8))
    with pytest.raises(DataError, match=r"b\.png has no mask"):
        loader_of(images("d"))
    write("d/masks/b.png", np.zeros((6, 4), np.uint8))
    with pytest.raises(DataError, match=r"masks/b\.png has the height and width"):
        list(loader_of(images("d")))


def test_pictures_of_different_sizes_need_a_transform():
    write("a.png", noise(4, 6))
    write("b.png", noise(5, 6))
    with pytest.raises(DataError, match=r"(?s)b\.png.*scale and a crop"):
        list(loader_of(images("."), {"to_tensor": {}}))
