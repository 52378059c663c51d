from tests.helpers import write
from tests.support.drafts import Drafted, json_lines
from tests.support.media import speech, wav
from tests.support.pictures import shaded


def test_ids_that_name_images_in_a_folder_for_each_split():
    shaded("d/train_images/0.png", "d/train_images/1.png", "d/test_images/2.png")
    write("d/train.csv", "label,id\n0,1\n0,0\n")
    write("d/test.csv", "id\n2\n")
    drafted = Drafted()
    assert drafted.outline() == ("id image label", {"train": 2, "test": 1})
    assert drafted.column("id") == ["1", "0"]
    assert "Not read" not in drafted.unsure


def test_a_manifest_given_alone():
    write("d/clips/a.wav", wav(speech(100)))
    drafted = Drafted(json_lines("d/list.jsonl", [{"file": "clips/a.wav", "words": "go"}]))
    assert drafted.batches()[0]["audio"].shape == (1, 100)


def test_files_that_are_not_found_are_told():
    drafted = Drafted(write("a.csv", "id,photo\n1,gone.jpg\n"))
    assert "gone.jpg in the column photo was not found" in drafted.unsure


def test_labels_for_only_the_training_folder():
    shaded("d/train/p.png", "d/train/q.png", "d/test/r.png")
    write("d/sample_submission.csv", "id,label\nr,a made-up label that makes the file larger\n")
    write("d/labels.csv", "id,label\np,dog\nq,cat\n")
    drafted = Drafted()
    assert drafted.column("label") == ["dog", "cat"]
    assert "For class numbers" in drafted.unsure
    assert "test/r.png" in drafted.unsure


def test_several_captions_for_an_image_in_a_text_file():
    shaded("d/Images/p.jpg", "d/Images/q.jpg")
    write("d/captions.txt", 'image,caption\np.jpg,"A dog, wet"\np.jpg,Dog\nq.jpg,Cat\n')
    assert Drafted().outline() == ("caption image", {"train": 3})
