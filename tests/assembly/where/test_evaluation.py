import math
from datetime import date

import numpy as np
import pytest

import pipelines
from pipelines import ConfigError, DataError
from tests.helpers import Arrays, column

BIG = 2**63 + 1
COLUMNS = {
    "n": [1, 2, 3, 4],
    "age": ["9", "31", "", "100"],
    "other": ["10", "4", "NA", "100"],
    "x": [0.5, None, math.nan, -2],
    "score": list(np.array([0.1, 0.2, 0.3, 0.4], np.float32)),
    "id": [BIG, BIG + 1, 7, None],
    "spelled id": [str(BIG), str(BIG + 1), "007", "7"],
    "lang": ["en", "hi", None, "de"],
    "flag": ["true", "False", "1", ""],
    "tags": [["a", "b"], [], ["b"], None],
    "ids": [np.array([1, 2]), np.array([3]), np.array([], int), np.array([4, 1])],
    "meta": [{"year": 1999}, {"year": 2020}, {}, None],
    "a.b": [0, 1, 0, 1],
    "day": [date(2020, 1, day) for day in (1, 2, 3, 4)],
    "label": [0, 1, 2, 1],
}


def kept(where, classes=("cat", "dog", "10"), **columns):
    source = Arrays(**(columns or COLUMNS))
    source.classes = list(classes)
    config = {"subset": {"where": where}, "loader": {"workers": 0, "progress": False}}
    loader = pipelines.build(config, source=source, collate=lambda samples: {"all": samples})
    source.asked.clear()
    column(loader, "all")
    return source.asked


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("1 < n <= 3", [1, 2]),
        ("n % 2 == 0 or not n > 1", [0, 1, 3]),
        ("-n * 2 + 1 < -2 ** 2 and n / 2 != 2", [2]),
        ("n // (n - 1) >= 2", [0, 1]),
        ("(n > 1) + (n > 2) == 1", [1]),
        ("n in [1, 4.0]", [0, 3]),
        ("n not in (1, '2')", [2, 3]),
        ("_index >= 3", [3]),
        ("age > 30", [1, 3]),
        ("30 >= age", [0]),
        ("age > '30'", [1, 3]),
        ("age < other", [0]),
        ("age == 9.0 or age in [100]", [0, 3]),
        ("other + 1 > 5", [0, 3]),
        ("age != null", [0, 1, 3]),
        ("x < 1", [0, 3]),
        ("not x < 1", [1, 2]),
        ("x != 0.5", [1, 2, 3]),
        ("x is None", [1, 2]),
        ("x == x", [0, 3]),
        ("score <= 0.1 or score == 0.3", [0, 2]),
        (f"id == {BIG}", [0]),
        (f"id > {BIG}", [1]),
        ("id % 2 == 1", [0, 2]),
        (f"`spelled id` in [{BIG + 1}, 7]", [1, 2, 3]),
        ("`spelled id` == '7'", [3]),
        (f"n * {2**62 + 1} % 2 == 1", [0, 2]),
        ("n < 9 ** 9 ** 9 ** 9", [0, 1, 2, 3]),
        ("lang != 'en'", [1, 2, 3]),
        ("lang < 'f'", [0, 3]),
        ("lang in ['de', null]", [2, 3]),
        ("'e' in lang", [0, 3]),
        ("flag", [0, 2]),
        ("flag == false", [1]),
        ("'b' in tags", [0, 2]),
        ("'a' not in tags", [1, 2, 3]),
        ("1 in ids", [0, 3]),
        ("n in ids", [0, 3]),
        ("len(tags) < 2", [1, 2]),
        ("len(ids) == len(lang)", [0, 3]),
        ("tags[0] == 'b'", [2]),
        ("meta.year > 2000", [1]),
        ("meta['year'] == null", [2, 3]),
        ("'year' in meta", [0, 1]),
        ("a.b", [1, 3]),
        ("day >= '2020-01-03'", [2, 3]),
        ("day == '2020-01-03' or '2020-01-01 00:00' >= day", [0, 2]),
        ("label == 'dog'", [1, 3]),
        ("label not in ['cat', 1]", [2]),
        ("label == '10'", [2]),
        ("lang == null or lang != 'hi' and lang != 'en' and lang != 'de' and lang > 3", [2]),
    ],
)
def test_what_an_expression_keeps(where, rows):
    assert kept(where) == rows


def test_a_class_is_found_among_several():
    assert kept("'dog' in label", label=list(np.array([[1, 0, 1], [1, 1, 0]]))) == [1]
    assert kept("'dog' in labels", labels=[[0, 2, 0], [1]]) == [1]


@pytest.mark.parametrize(
    ("where", "error", "message"),
    [
        ("lang > 3", DataError, 'Sample 0: .*"lang" is "en", which is no number'),
        ("n > 1 and lang == 3", DataError, 'Sample 1: .*"lang" is "hi"'),
        ("n != 'two'", DataError, 'no class or number is called "two"'),
        ("ids > 1", DataError, r"Use len\(ids\)"),
        ("n.year != 1", DataError, "no record or list"),
        ("lang[0] != 'e'", DataError, "no record or list"),
        ("len(n) > 1", DataError, "has no length"),
        ("label != 'dogs'", ConfigError, 'Did you mean "dog"'),
        ("n > 0 or agee > 3", ConfigError, 'Did you mean "age"'),
        ("len(tag) > 3", ConfigError, 'Did you mean "tags"'),
        ("lang == en", ConfigError, "put it in quotes: 'en'"),
        ("3 in age", ConfigError, "looks for 3 in text"),
        ("n > 4", ConfigError, "subset.where keeps none of the 4 samples"),
    ],
)
def test_what_cannot_be_meant_is_named(where, error, message):
    with pytest.raises(error, match=message):
        kept(where)
