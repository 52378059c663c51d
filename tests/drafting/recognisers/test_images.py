import pytest

from tests.helpers import write
from tests.support.drafts import Drafted
from tests.support.pictures import shaded


@pytest.mark.parametrize("start", ["{}/", "data/pets/{}/", "seg_{}/"])
def test_class_folders_in_splits(start):
    train, test = start.format("train"), start.format("test")
    shaded(f"d/{train}cat/0.png", f"d/{train}dog/0.png", f"d/{test}dog/0.png")
    drafted = Drafted()
    assert (drafted.column("label"), drafted.column("label", "test")) == ([0, 1], [1])


@pytest.mark.parametrize(
    "classes", [("cat", "dog"), ("bus", "car", "test_tube", "train"), ("a", "b", "c")]
)
def test_class_folders_without_splits(classes):
    shaded(*(f"d/wrapped/{name}/{n}.png" for name in classes for n in range(2)))
    drafted = Drafted()
    assert drafted.loader().classes == list(classes)
    assert drafted.loader().num_samples == 2 * len(classes)
    assert "taken as classes" in drafted.unsure


def test_splits_in_the_names():
    shaded("d/train_0.png", "d/train_1.png", "d/test_0.png")
    assert Drafted().outline() == ("image", {"train": 2, "test": 1})


@pytest.mark.parametrize(
    "labels",
    [
        {"labels.csv": "file,label\np.png,dog\nq.png,cat\n"},
        {"pets.csv": "id,class\np,dog\nq,cat\n"},
        {"labels/p.txt": "dog", "labels/q.txt": "cat"},
    ],
)
def test_labels_beside_the_images(labels):
    shaded("d/images/p.png", "d/images/q.png")
    for name, text in labels.items():
        write(f"d/{name}", text)
    drafted = Drafted()
    assert drafted.column("label") == [1, 0]
    assert "Not read" not in drafted.unsure


def test_one_image():
    shaded("d/p.png", "d/q.png")
    assert Drafted("d/p.png").outline() == ("image", {"train": 1})


@pytest.mark.parametrize(
    ("read", "unread"),
    [("{}A", "{}B"), ("{}", "{}annot"), ("cars/{}", "pets/{}"), ("DIV_{}_HR", "DIV_{}_LR_x2")],
)
def test_of_two_series_of_splits_one_is_read_and_one_told(read, unread):
    for split, count in (("train", 2), ("test", 1)):
        shaded(*(f"d/{read.format(split)}/{n}.png" for n in range(count)))
        shaded(f"d/{unread.format(split)}/other.png")
    drafted = Drafted()
    assert drafted.outline() == ("image", {"train": 2, "test": 1})
    assert f"{unread.format('train')}/other.png" in drafted.unsure
