import pytest

from pipelines import ConfigError
from tests.helpers import column, loader_of, write

SHARDS = [f"data/{split}-00000-of-00001" for split in ("test", "train", "validation")]


def origins(names, kind="jsonl", split="train", path="d", **options):
    for name in names:
        write(f"d/{name}.{kind}", f"text\n{name}\n" if kind == "csv" else f'{{"text": "{name}"}}')
    return column(loader_of({"type": kind, "path": path, **options}, split=split), "text")


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
@pytest.mark.parametrize("names", [SHARDS, ["dev", "train"], ["train2017/a", "val2017/a"]])
def test_files_of_several_splits_raise_a_doubt_that_the_option_settles(kind, names, capsys):
    assert origins(names, kind) == names
    assert "source.by_split" in capsys.readouterr().err
    assert origins(names, kind, by_split=False) == names
    for split, words in (("train", ["train"]), ("val", ["val", "dev"])):
        own = [name for name in names if any(word in name for word in words)]
        assert origins(names, kind, split, by_split=True) == own
    assert not capsys.readouterr().err


def test_a_source_without_the_option_is_shown_a_glob(capsys):
    for split in ("train", "test"):
        write(f"d/{split}-1.txt", split)
    loader_of({"type": "text", "path": "d"})
    said = capsys.readouterr().err
    assert '/d/${split}*.txt"' in said
    assert "by_split" not in said


def test_lists_and_words_that_only_contain_a_split_raise_no_doubt(capsys):
    assert len(origins(["contest", "training", "value"])) == 3
    assert len(origins(["test"], path=["d/train*", "d/test*"])) == 2
    assert not capsys.readouterr().err


def test_a_split_that_no_file_or_several_sets_have_is_told(capsys):
    names = ["en/train-0", "fr/train-0", "en/unsupervised-0"]
    assert origins(names, by_split=True) == names[:2]
    assert "en/train, fr/train" in capsys.readouterr().err
    assert origins(names, split="unsupervised", by_split=True) == names[2:]
    with pytest.raises(ConfigError, match="Set split to one of: train"):
        origins(names, split="val", by_split=True)
