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
