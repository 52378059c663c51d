import pytest

import pipelines
from pipelines import ConfigError
from tests.helpers import write
from tests.support.pictures import shaded


def warnings_of(capsys, source, split, **sections):
    pipelines.build({"source": source, "split": split, "loader": {"progress": False}, **sections})
    return capsys.readouterr().err


@pytest.mark.parametrize("split", ["training", "Train"])
def test_another_spelling_of_train_is_told_to_be_evaluation(split, capsys):
    assert "counts as evaluation" in warnings_of(capsys, {"type": "synthetic"}, split)
    assert not warnings_of(capsys, {"type": "synthetic"}, "train")


def test_a_missing_split_offers_the_spelling_that_trains():
    shaded("d/Training/a/1.png", "d/Validation/a/1.png")
    with pytest.raises(ConfigError, match=r"one of: train, val\."):
        pipelines.build({"source": {"type": "images", "path": "d"}}, "split=test")


def test_a_split_that_no_file_is_named_for_is_told(capsys):
    shaded("flat/cat/1.png", "flat/dog/2.png")
    table = {"type": "csv", "path": write("all.csv", "a,b\n1,x\n2,y\n")}
    for source in ({"type": "images", "path": "flat"}, table):
        assert "may be the samples for training" in warnings_of(capsys, source, "val")
        assert not warnings_of(capsys, source, "train")
        assert not warnings_of(capsys, source | {"by_split": False}, "val")
    assert not warnings_of(capsys, table, "val", subset={"splits": {"train": 0.5, "val": 0.5}})


def test_a_split_that_is_found_by_any_spelling_is_not_told(capsys):
    shaded("d/train/a/1.png", "d/Validation/a/1.png")
    assert not warnings_of(capsys, {"type": "images", "path": "d"}, "val")
    assert not warnings_of(capsys, {"type": "csv", "path": write("dev.csv", "a,b\n1,x\n")}, "val")
