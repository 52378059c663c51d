import numpy as np
import pytest
import torch

import pipelines
from pipelines import ConfigError, DataError
from tests.helpers import Arrays, column, loader_of, write
from tests.support.decoding import decoded, manifest
from tests.support.detection import listed, painted, scenes


def remapped(items, **options):
    (batch,) = loader_of(Arrays(x=items), {"remap": {"fields": "x", **options}})
    return batch["x"]


@pytest.mark.parametrize(
    ("items", "options", "expected"),
    [
        ([-1, 1, 5], {"values": {-1: 0, 1: -1}}, [0, -1, 5]),
        ([-1, 1, 5], {"values": {"-1": 0}, "default": 9}, [0, 9, 9]),
        (["no", "yes", "3"], {"values": {"no": 0, True: 1, 3: 2}}, [0, 1, 2]),
        (["dog", "cat", None], {"values": ["cat", "dog"], "default": -100}, [1, 0, -100]),
        (["NY", "Rome"], {"values": {"NY": "New York"}}, ["New York", "Rome"]),
        ([0, 1], {"values": {0: "cat", 1: "dog"}}, ["cat", "dog"]),
        ([["a", "b"], ["b", "b"]], {"values": ["a", "b"]}, [[0, 1], [1, 1]]),
        ([0, 1, 150], {"values": {0: 255}, "shift": -1}, [255, 0, 149]),
        ([True, False], {"values": {False: -1}}, [1, -1]),
        ([float("nan"), 0.5], {"values": {float("nan"): 0}}, [0.0, 0.5]),
    ],
)
def test_values(items, options, expected):
    found = remapped(items, **options)
    assert (found if isinstance(found, list) else found.tolist()) == expected


@pytest.mark.parametrize(
    ("dtype", "options", "expected", "kind"),
    [
        (np.uint8, {"values": {1: 255}}, [0, 255, 100], torch.uint8),
        (np.uint8, {"values": {1: -100}}, [0, -100, 100], torch.int64),
        (np.uint8, {"values": {1: 0.5}}, [0, 0.5, 100], torch.float32),
        (np.int16, {"values": {1: 2, -70000: 3}, "default": 7}, [7, 2, 7], torch.int16),
        (np.float32, {"values": {100: 2}}, [0, 1, 2], torch.float32),
        (np.float32, {"values": {100: 1}, "default": 0}, [0, 0, 1], torch.int64),
    ],
)
def test_an_array_keeps_its_type_where_it_can(dtype, options, expected, kind):
    found = remapped([np.array([0, 1, 100], dtype)], **options)
    assert (found.tolist(), found.dtype) == ([expected], kind)


def test_numbers_beyond_the_table():
    found = remapped([np.array([[-5, 2**60 + 1, 26001]])], values={-5: 1, 26001: 2})
    assert found.tolist() == [[[1, 2**60 + 1, 2]]]


def test_text_that_is_not_listed_is_named():
    with pytest.raises(DataError, match=r'Sample 1: "x" holds "dgo".* Did you mean "dog"'):
        remapped(["cat", "dgo"], values=["cat", "dog"])
    with pytest.raises(ConfigError, match="mix text with numbers"):
        remapped([1], values={1: "a"}, default=0)


def test_keys_in_a_file_and_in_overrides():
    file = write("my.yaml", "transforms: {remap: {fields: x, values: {no: 0, -1: 1, 007: 2}}}")
    source = Arrays(x=["no", "-1", "007", "7"])
    changes = ["transforms.remap.values.7=3", "loader.workers=0"]
    assert column(pipelines.load(file, *changes, source=source), "x") == [0, 1, 2, 3]
    changes = ["transforms.remap={fields: x, values: {-1: 5, 2: 6}}", "loader.workers=0"]
    assert column(pipelines.load(*changes, source=Arrays(x=[-1, 2])), "x") == [5, 6]


@pytest.mark.parametrize("first", [{}, {"to_tensor": {}}, {"scale": {"size": 40}}])
def test_a_mask_stays_one_and_a_later_fill_is_not_looked_up(tmp_path, first):
    remap = {"fields": ["seg", "labels"], "values": {1: 2, 2: 1}, "default": 255}
    crop = {"size": [42, 60], "pad": True, "mask_fill": 1}
    steps = {**first, "remap": remap, "center_crop": crop, "random_flip": {"p": 1.0}}
    (batch,) = scenes(tmp_path, steps, (3, 0))
    expected = np.pad(np.array([255, 2, 1, 255])[painted()], ((1, 1), (0, 0)), constant_values=1)
    assert batch["seg"][0].tolist() == expected[:, ::-1].tolist()
    assert listed([batch], "labels") == [[2, 1, 255], []]


def test_the_text_labels_of_a_manifest_become_a_tensor():
    source = manifest("a.jsonl", [{"label": "dog"}, {"label": "cat"}])
    (batch,) = decoded(source, None, {"remap": {"fields": "label", "values": ["cat", "dog"]}})
    assert batch["label"].tolist() == [1, 0]


@pytest.mark.parametrize("labels", [np.array([0, 1]), [0, 1]])
def test_names_are_refused_for_a_field_of_numbers(labels):
    remap = {"fields": "label", "values": ["cat", "dog"], "default": -100}
    with pytest.raises(ConfigError, match="the field holds numbers"):
        list(decoded(Arrays(label=labels), None, {"remap": remap}))
