import os
import shutil

import pytest

from pipelines import ConfigError, DataError
from pipelines.testing import check_source
from tests.helpers import column, loader_of, write
from tests.support.decoding import decoded

PAIRS = {"image": "in/**/*_left.png", "mask": "gt/**/*_ids.png"}


def files(fields=PAIRS, split="train", **options):
    return loader_of({"type": "files", "fields": fields, **options}, split=split, batch_size=2)


def names(loader, field):
    return [os.path.relpath(path).replace(os.sep, "/") for path in column(loader, field)]


def touch(*paths):
    for path in paths:
        write(path, path)


@pytest.fixture
def pairs():
    for name in ("b/10", "b/2", "a/1"):
        touch(f"in/{name}_left.png", f"gt/{name}_ids.png", f"gt/{name}_color.png")


def test_files_pair_on_their_wildcards(pairs):
    loader = files(id_field="id")
    assert column(loader, "id") == ["a/1", "b/2", "b/10"]
    assert names(loader, "mask") == ["gt/a/1_ids.png", "gt/b/2_ids.png", "gt/b/10_ids.png"]
    check_source(loader.source)


def test_a_folder_pairs_with_any_glob():
    touch("in/a/1.jpg", "one/a/1.txt", "two/a/1.txt")
    loader = files({"image": "in", "one": "one/*/*.txt", "two": "two/**/*.txt"})
    assert names(loader, "one") + names(loader, "two") == ["one/a/1.txt", "two/a/1.txt"]


def test_a_missing_partner_shows_the_nearest_and_may_be_left_out(pairs, capsys):
    os.rename("gt/b/10_ids.png", "gt/b/010_ids.png")
    with pytest.raises(DataError, match=r"(?s)10_left.png has no.*nearest is .*010_ids.*leave_out"):
        files()
    assert names(files(unpaired="leave_out"), "image") == ["in/a/1_left.png", "in/b/2_left.png"]
    assert "leaves out 2 samples" in capsys.readouterr().err


def test_ids_choose_the_samples_and_their_order(pairs):
    touch("in/c/9_left.png")
    loader = files(ids=write("ids.txt", "\ufeffb/10\r\n\r\na/1 \r\n"))
    assert names(loader, "mask") == ["gt/b/10_ids.png", "gt/a/1_ids.png"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a/1\nb/3\n", r'line 2: "b/3" has no file in "image". The nearest is .*2_left'),
        ("a/1\nb/2\na/1\n", r'line 3 repeats "a/1" of line 1'),
        ("\n", "is empty"),
    ],
)
def test_a_faulty_list_of_ids_is_named(pairs, text, message):
    with pytest.raises(DataError, match=message):
        files(ids=write("ids.txt", text))


def test_a_class_has_one_number_in_all_splits():
    touch("train/clips/run/1.mp4", "train/clips/walk/1.mp4", "val/clips/walk/2.mp4")
    touch("val/clips/jump/3.mp4")
    for split, labels in (("train", [1, 2]), ("val", [0, 2])):
        loader = files({"video": f"{split}/clips/*/*.mp4"}, split, labels="folders")
        assert (loader.classes, column(loader, "label")) == (["jump", "run", "walk"], labels)


def test_ids_change_no_class_number():
    touch("all/run/1.mp4", "all/walk/1.mp4")
    loader = files({"video": "all/*/*.mp4"}, labels="folders", ids=write("ids.txt", "walk/1"))
    assert column(loader, "label") == [1]


def test_folders_of_several_splits_and_of_several_kinds_get_a_notice(capsys):
    touch("data/train/1.wav", "data/test/1.wav", "data/README.md")
    files({"audio": "data"})
    told = capsys.readouterr().err
    assert "takes the folders test, train together" in told
    assert "2 .wav, 1 .md" in told
    files({"audio": ["data/train/*.wav", "data/test/*.wav"]})
    assert not capsys.readouterr().err


def test_a_split_that_is_spelled_otherwise_is_found_if_there_is_just_one():
    touch("val/validation/1.wav", "val/validation/2.wav")
    write("valid.txt", "2\n")
    (path,) = column(files({"audio": "val/val/*.wav"}, "val", ids="val.txt"), "audio")
    assert path.endswith("val/validation/2.wav")
    touch("val/dev/1.wav")
    with pytest.raises(ConfigError, match="matches no file"):
        files({"audio": "val/val/*.wav"}, "val")


def test_two_fields_may_not_name_the_same_files():
    touch("data/1.jpg", "data/1.txt")
    with pytest.raises(ConfigError, match="name the same files"):
        files({"image": "data", "caption": "data"})


def test_a_state_follows_the_files_and_refuses_others(pairs):
    loader = files()
    next(iter(loader))
    state = loader.state_dict()
    for folder in ("in", "gt"):
        shutil.copytree(folder, f"moved/{folder}")
    moved = files(root="moved")
    moved.load_state_dict(state)
    assert names(moved, "image") == ["moved/in/b/10_left.png"]
    with pytest.raises(ConfigError):
        files(ids=write("ids.txt", "b/2\na/1\nb/10")).load_state_dict(state)


def test_the_advised_glob_still_follows_the_split(capsys):
    for name in ("a.mp4", "b.mp4", "c.avi"):
        write(f"clips/validation/{name}", "")
    decoded({"type": "files", "fields": {"video": "clips/val"}}, None, split="val")
    assert '"clips/${split}/**/*.mp4"' in capsys.readouterr().err
