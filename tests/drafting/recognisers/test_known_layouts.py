from tests.helpers import write
from tests.support.detection import annotation, write_coco, write_yolo
from tests.support.drafts import Drafted

BOXES = [annotation(9, 7, [15, 10, 30, 20])]


def test_cocos_other_annotations_are_told():
    write_coco("d/annotations/instances_train2017.json", "d/train2017", BOXES)
    write("d/annotations/captions_train2017.json", "{}")
    assert "Not read: annotations/captions_train2017.json" in Drafted().unsure


def test_roboflows_coco():
    for split in ("train", "valid"):
        write_coco(f"d/{split}/_annotations.coco.json", f"d/{split}", BOXES)
    assert Drafted().outline()[1] == {"train": 3, "val": 3}


def test_a_coco_file_of_any_name():
    path = write_coco("d/result.json", "d/images", BOXES)
    for given in ("d", path):
        assert Drafted(given).outline() == ("boxes image image_id labels", {"train": 3})


def test_the_second_of_two_data_sets_is_told():
    for name in ("one", "two"):
        write_yolo(f"d/{name}", {"p": "0 0.5 0.5 0.5 0.5"})
        write(f"d/{name}/data.yaml", "train: images/train\nnames: [cat]")
    drafted = Drafted()
    assert drafted.loader().num_samples == 1
    assert "Not read: two/" in drafted.unsure


def test_several_sets_of_questions_are_told():
    write("d/psgs_w100.tsv", "id\ttext\ttitle\n")
    for name in ("nq", "trivia"):
        write(f"d/biencoder-{name}-train.json", "[]")
    assert "read as one: biencoder-nq-train.json, biencoder-trivia" in Drafted().unsure
