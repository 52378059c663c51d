import torch

from tests.support.loaders import through


def test_cast_and_select():
    chain = {
        "cast": {"dtype": "float16", "fields": "a"},
        "select": {"fields": {"a": "x", "b": "b"}},
    }
    batch = through(chain, a=[1, 2], b=[3, 4], c=[5, 6])
    assert {name: value.dtype for name, value in batch.items()} == {
        "x": torch.float16,
        "b": torch.int64,
    }


def test_select_copies_a_field_to_several_names():
    batch = through({"select": {"fields": {"a": ["x", "y"]}}}, a=torch.ones(2, 3))
    batch["x"] += 1
    assert (batch["x"].sum(), batch["y"].sum()) == (12, 6)
