from tests.helpers import Arrays, column, loader_of
from tests.support.corpus import LENGTHS, sequences


def test_a_packed_row():
    source = Arrays(ids=[[1, 2, 3], [4, 5], [6] * 7, []], name=list("abcd"), n=[9, 8, 7, 6])
    (batch,) = loader_of(source, pack=5, length_of="ids", with_index=True)
    assert {name: column([batch], name) for name in batch} == {
        "ids": [[6, 6, 6, 6, 6], [1, 2, 3, 6, 6], [4, 5, 0, 0, 0]],
        "position_ids": [[0, 1, 2, 3, 4], [0, 1, 2, 0, 1], [0, 1, 0, 0, 0]],
        "segment_ids": [[1, 1, 1, 1, 1], [1, 1, 1, 2, 2], [1, 1, 0, 0, 0]],
        "name": [["c"], ["a", "c"], ["b", "d"]],
        "n": [[7, 0], [9, 7], [8, 6]],
        "_index": [[2, -1], [0, 2], [1, 3]],
    }


def test_packed_rows_differ_between_epochs_and_dropped_samples_are_counted():
    options = {
        "pack": 512,
        "batch_size": 50,
        "shuffle": True,
        "with_index": True,
        "drop_last": True,
    }
    loader = loader_of(sequences(LENGTHS), **options)
    expected = loader.num_samples
    first, second = (
        {frozenset(row) - {-1} for row in column(list(loader), "_index")} for _ in "12"
    )
    assert len(first & second) < len(first) / 10
    assert sum(map(len, first)) == expected < 3000
