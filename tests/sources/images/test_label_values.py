import pytest
import torch

from pipelines import ConfigError, DataError
from tests.helpers import loader_of, write
from tests.support.pictures import images_in, labelled, shaded, table_of


@pytest.mark.parametrize(
    ("kind", "cells", "expected", "dtype"),
    [
        ("int", ["-1", "007", "3.0", str(2**62 + 1)], [-1, 7, 3, 2**62 + 1], torch.int64),
        ("float", ["3.5", "-1", "1e3"], [3.5, -1.0, 1000.0], torch.float32),
        ("text", ['"A cat; a dog, too"', "", "007"], ["A cat; a dog, too", "", "007"], None),
    ],
)
def test_labels_are_the_values_as_written(kind, cells, expected, dtype, capsys):
    table_of(cells)
    assert labelled(label_type=kind) == (None, expected)
    assert getattr(next(iter(images_in(label_type=kind)))["label"], "dtype", None) == dtype
    assert not capsys.readouterr().err


def test_folders_and_label_files_may_hold_numbers_and_text():
    shaded("d/18/a.png", "d/70/b.png", "e/images/a.png")
    assert labelled(label_type="int") == (None, [18, 70])
    write("e/labels/a.txt", "Two lines\r\nof text\r\n")
    assert labelled("e", label_type="text") == (None, ["Two lines\nof text"])


@pytest.mark.parametrize(
    ("kind", "cell", "fix"),
    [
        ("int", "2.5", "float"),
        ("int", "1_0", "text"),
        ("float", '"1,5"', "decimal point"),
        ("float", "x", "text"),
        ("float", "", "missing_label"),
    ],
)
def test_what_is_no_number_is_named(kind, cell, fix):
    table_of(["1", cell])
    with pytest.raises(DataError, match=rf"(?s)p1\.png.*labels\.csv.*{fix}"):
        images_in(label_type=kind)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,-1", "-1,1"], {}, (["a", "b"], [[1, 0], [0, 1]])),
        (["True,0", "1.0,"], {"missing_label": 1}, (["a", "b"], [[1, 0], [1, 1]])),
        (
            ["1,-1", "0,"],
            {"label_type": "float", "missing_label": 0.5},
            (None, [[1, -1], [0, 0.5]]),
        ),
        (["red,car", "car,"], {}, (["car", "red"], [[1, 1], [1, 0]])),
        (["x,y", "z,"], {"label_type": "text"}, (None, [["x", "y"], ["z", ""]])),
    ],
)
def test_several_columns_make_a_vector(cells, options, expected):
    table_of(cells, "a,b")
    assert labelled(label_column=["a", "b"], **options) == expected


def test_columns_with_a_third_value_are_no_flags():
    table_of(["1,-1", "0,1"], "a,b")
    with pytest.raises(ConfigError, match="label_type to int or float"):
        images_in(label_column=["a", "b"])


def test_a_second_value_for_a_picture_is_refused():
    table_of(["1", "2\np1.png,3"])
    with pytest.raises(DataError, match=r"line 4: p1\.png has a second row"):
        images_in(label_type="int")


def test_the_cache_step_notices_other_values(cache):
    for cells in (["1", "2"], ["1", "3"]):
        table_of(cells, "text")
        source = {"type": "images", "path": "d", "label_type": "text", "columns": "all"}
        (batch,) = loader_of(source, {"scale": {"size": 2}, "cache": {}})
        assert batch["label"] == batch["text"] == cells
