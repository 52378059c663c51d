import pytest

import pipelines
from tests.helpers import column, write
from tests.support.loaders import composed


@pytest.mark.parametrize(
    "name",
    [
        "데이터 (1), v=2.tsv",
        "2024_01",
        "007",
        "1.10",
        "true",
        "[a]",
        "it's",
        "a\\",
        "{x}",
        "~x",
        "a:b#c",
    ],
)
def test_a_path_needs_only_the_shells_quoting(name):
    write(name, "a\nx\n")
    assert column(pipelines.load("source=tsv", f"source.path={name}"), "a") == ["x"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[한국어, no,007,1,'a,b',it's]", ["한국어", "no", "007", 1, "a,b", "it's"]),
        ("{id:int64, n: [1,2.5]}", {"id": "int64", "n": [1, 2.5]}),
        ("[ab]*.tsv", "[ab]*.tsv"),
        ("[ab]*[cd]", "[ab]*[cd]"),
        (",", ","),
        ("", ""),
        ("'quoted'", "quoted"),
        ("1e-3", 0.001),
        ("null", None),
        ("${split}/x", "train/x"),
    ],
)
def test_values_mean_what_they_look_like(text, value):
    assert composed(f"source.option={text}")["source"]["option"] == value


def test_transforms_are_added_without_a_plus():
    assert composed("transforms=pad")["transforms"] == {"pad": {}}
    assert composed("transforms=[pad,to_tensor]")["transforms"] == {"pad": {}, "to_tensor": {}}
    added = composed("dataset=images", "transforms.normalize={}", "~transforms.scale")
    assert list(added["transforms"]) == ["random_crop", "center_crop", "to_tensor", "normalize"]


def test_infinity_and_nan_are_numbers_as_in_yaml():
    fill = composed("source=jsonl", "source.path=a", "source.fill={a:.nan,b:-.inf,c:nan}")[
        "source"
    ]["fill"]
    assert repr(list(fill.values())) == "[nan, -inf, 'nan']"
