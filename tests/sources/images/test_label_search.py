import pytest

from tests.helpers import write
from tests.support.pictures import images_in, labelled, shaded


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", "file_name,label\n0.png,dog\n1.png,cat\n"),
        (
            "metadata.jsonl",
            '{"file_name":"1.png","label":"cat"}\n{"file_name":"0.png","label":"dog"}',
        ),
    ],
)
def test_the_labels_in_metadata_are_named_until_they_are_wanted(name, content, capsys):
    shaded("d/train/0.png", "d/train/1.png")
    write(f"d/train/{name}", content)
    assert list(next(iter(images_in()))) == ["image"]
    assert "Pass source.columns=all" in capsys.readouterr().err
    for option in ({"columns": "all"}, {"label_type": "class"}):
        assert labelled(**option) == (["cat", "dog"], [1, 0])
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("train/metadata.csv", "file_name,text\n0.png,a kite\n"),
        ("train/metadata.csv", "file_name,label\nother.png,cat\n"),
        ("train/metadata.parquet", "damaged"),
        ("train/_annotations.coco.json", "{}"),
        ("train/0.txt", "a kite"),
        ("train/0.xml", "<annotation/>"),
        ("trainLabels.csv", "id,label\n0,cat\n"),
    ],
)
def test_what_looks_like_labels_and_is_not_read_is_named(name, content, capsys):
    shaded("d/train/0.png", "d/test/0.png")
    write(f"d/{name}", content)
    assert list(next(iter(images_in()))) == ["image"]
    assert name in capsys.readouterr().err
    images_in(labels="none")
    images_in(split="test")
    assert not capsys.readouterr().err
