import os

from pipelines.drafting import file_tree
from tests.helpers import write
from tests.support.drafts import Drafted
from tests.support.pictures import shaded
from tests.support.stores import new_store


def test_only_some_folders_are_entered_and_all_classes_are_still_read(monkeypatch):
    monkeypatch.setattr(file_tree, "MOST_FOLDERS_OF_A_LEVEL", 4)
    shaded(*(f"d/{split}/class{n}/0.png" for split in ("train", "val") for n in range(9)))
    assert len(file_tree.list_tree(new_store(), "d").files) == 4
    drafted = Drafted()
    assert drafted.outline() == ("image label", {"train": 9, "val": 9})
    assert "Only a sample of 4 names was looked at" in drafted.unsure


def test_a_sample_of_a_large_folder_has_its_last_and_its_rare_files(monkeypatch):
    monkeypatch.setattr(file_tree, "MOST_FILES_OF_A_FOLDER", 8)
    for name in [*(f"train_{n:02}.jsonl" for n in range(30)), "train_15.csv", "val_00.jsonl"]:
        write(f"d/{name}", '{"n": 1}\n')
    assert len(file_tree.list_tree(new_store(), "d").files) == 9
    drafted = Drafted()
    assert drafted.outline() == ("n", {"train": 30, "val": 1})
    assert "Not read: train_15.csv" in drafted.unsure


def test_a_link_that_leads_back_is_not_followed():
    write("d/a.csv", "id\n1\n")
    os.symlink(os.path.abspath("d"), "d/again")
    assert file_tree.list_tree(new_store(), "d").files == ["a.csv"]
