import numpy as np
import pytest

from pipelines.cache_step.sample_codec import decode, encode
from tests.helpers import Arrays, assert_same_batches, loader_of

pytestmark = pytest.mark.usefixtures("pictures")


def test_values_of_every_kind_come_back_as_they_were():
    values = {
        "text": ["한\0", ""],
        "raw": [b"\xff", b""],
        "ids": [[1, 2], [3, 4]],
        "meta": [{"a": None}, {"a": 1.5}],
        "half": list(np.float16([1, 2])),
        "flag": [True, False],
        "rows": list(np.zeros((2, 0, 3), ">i2")),
    }
    source = Arrays(**values)
    loader = loader_of(source, {"cache": {"key": "kinds"}})
    assert_same_batches([*loader, *loader], 2 * list(loader_of(Arrays(**values))))
    assert source.asked == [0, 1]


def test_parquet_lists_and_maps_come_through_the_cache_as_they_do_without(cache):
    import pyarrow as pa
    import pyarrow.parquet

    table = {"words": [[], ["a"]], "ragged": [[[1], [2, 3]], [[4], [5]]]}
    table["map"] = pa.array([[(1, 2)], []], pa.map_(pa.int8(), pa.int8()))
    pyarrow.parquet.write_table(pa.table(table), "a.parquet")
    source = {"type": "parquet", "path": "a.parquet"}
    plain, cached = (list(loader_of(source, each, batch_size=1)) for each in (None, {"cache": {}}))
    assert {type(value) for batch in cached for value in batch.values()} == {list}
    assert cached == plain


@pytest.mark.parametrize("items", [range(999), np.arange(999, dtype="i2"), "abc" * 333])
def test_a_long_tuple_is_one_payload(items):
    record = encode({"ids": tuple(items)})
    assert len(record) < 8 * 999
    assert repr(decode(np.frombuffer(record, np.uint8))["ids"]) == repr(tuple(items))
