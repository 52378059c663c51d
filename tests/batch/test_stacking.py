import datetime

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import pipelines
from pipelines import ConfigError, DataError
from tests.helpers import loader_of
from tests.support.loaders import through

IDS = [2**63 + 12345, 2**62 + 1, 7]
CACHED = {"cache": {"key": "k"}}


def first(source, transforms=None, **options):
    config = {"transforms": transforms, "loader": {"workers": 0, "progress": False, **options}}
    with pipelines.build(config, source=source) as loader:
        return next(iter(loader))


@pytest.mark.parametrize("transforms", [None, CACHED])
@pytest.mark.parametrize(
    "ids", [IDS, [np.uint64(IDS[0]), np.int64(IDS[1]), 7], [[each, 1] for each in IDS], [IDS]]
)
def test_64_bit_ids_are_never_rounded(ids, transforms, cache):
    got = first([{"id": each} for each in ids], transforms)["id"]
    assert got.dtype == torch.uint64
    assert got.tolist() == np.array(ids, object).tolist()


@pytest.mark.parametrize("ids", [[2**63 + 1, -1], [2**53 + 1, 0.5], [2**70, 1]])
def test_numbers_that_no_type_holds_stay_a_list(ids):
    assert through(None, id=ids)["id"] == ids
    assert through(None, id=[ids])["id"] == [ids]


@pytest.mark.parametrize(
    "pair",
    [
        (np.array([2**63 + 1]), np.array([-1])),
        (np.array([0.5]), np.array([2**53 + 1])),
        (torch.tensor([0.5]), torch.tensor([2**53 + 1])),
    ],
)
@pytest.mark.parametrize("transforms", [None, {"pad": {}}])
def test_arrays_that_no_type_holds_are_refused(pair, transforms):
    with pytest.raises(DataError, match=r'Sample 1: "id" holds .* no type keeps'):
        first([{"id": each} for each in pair], transforms)


def test_padding_and_packing_keep_64_bit_ids():
    data = [{"id": IDS[:1]}, {"id": IDS[1:]}]
    assert first(data, {"pad": {}})["id"].tolist() == [[IDS[0], 0], IDS[1:]]
    assert sorted(first(data, pack=3)["id"][0].tolist()) == sorted(IDS)


@pytest.mark.parametrize("transforms", [None, CACHED])
@pytest.mark.parametrize("by_sample", [False, True])
def test_times_stay_times(by_sample, transforms, cache):
    def batch(times):
        source = [{"t": t} for t in times] if by_sample else {"t": times}
        return first(source, transforms and {"cache": {"key": repr(times)}})["t"]

    times = np.array(["2024-01-01", "NaT"], "M8[ns]")
    for exact in (times, times[1:], np.ones((2, 2), "m8[ns]")):
        assert batch(exact).dtype == exact.dtype
        np.testing.assert_array_equal(batch(exact), exact)
    assert batch(times.astype("M8[s]")) == [datetime.datetime(2024, 1, 1), None]


def test_a_float_that_torch_lacks_stays_an_array():
    thirds = np.ones(2, np.longdouble) / 3
    assert (np.asarray(first({"x": thirds})["x"]) == thirds).all()


@pytest.mark.parametrize("transforms", [None, {"pad": {}}, {"cast": {"dtype": "int32"}}, CACHED])
@pytest.mark.parametrize("as_source", [np.ma.copy, list])
def test_masked_values_are_refused_and_an_unused_mask_is_not(as_source, transforms, cache):
    masked = np.ma.masked_equal([[1.0], [-999.0]], -999.0)
    with pytest.raises(DataError, match='Sample 1: "data" has masked values'):
        first(as_source(masked), transforms)
    batch = first(as_source(masked[:1]), transforms)
    assert (batch["data"] if isinstance(batch, dict) else batch).tolist() == [[1.0]]


@pytest.mark.parametrize("workers", [0, 1])
def test_sparse_tensors_are_stacked(workers):
    rows, _ = first([(row.to_sparse(), 0) for row in torch.eye(4)], workers=workers)
    assert rows.is_sparse
    assert torch.equal(rows.to_dense(), torch.eye(4))


@pytest.mark.filterwarnings("ignore:Sparse CSR")
def test_a_sparse_layout_that_cannot_be_stacked_is_named():
    with pytest.raises(DataError, match=r"sparse_csr.*\n.*to_sparse_coo"):
        first([torch.eye(2).to_sparse_csr()] * 2)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_floats_that_numpy_lacks_are_padded_trimmed_cached_and_cast(dtype, cache):
    data = [{"x": torch.tensor(row).to(dtype)} for row in ([1.5, 0], [2.0, 3, 0])]
    padded = first(data, {"trim": {}, **CACHED, "pad": {"value": -1}})["x"]
    assert (padded.dtype, padded.float().tolist()) == (dtype, [[1.5, -1], [2, 3]])
    assert first(data[:1], {"cast": {"dtype": "float64"}})["x"].dtype == torch.float64


@pytest.mark.parametrize("transforms", [None, CACHED])
@pytest.mark.parametrize("sizes", [(3, 3), (3, 5)])
def test_a_list_of_views_gives_a_batch_of_each_as_dataloader_does(sizes, transforms, cache):
    data = [([torch.rand(2, size) for size in sizes], (n, {"a": n})) for n in range(4)]
    views, (numbers, named) = first(data, transforms)
    expected, _ = next(iter(DataLoader(data, 4)))
    assert type(views) is list
    assert len(views) == 2
    assert all(map(torch.equal, views, expected))
    assert numbers.tolist() == named["a"].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "step", [{"cast": {"dtype": "float64"}}, {"normalize": {"mean": 0, "std": 1}}]
)
def test_views_stay_apart_through_our_transforms(step):
    (q, k), _ = first([([torch.ones(1) * n, torch.ones(1) * -n], 0) for n in (1, 2)], step)
    assert (q.tolist(), k.tolist()) == ([[1], [2]], [[-1], [-2]])


def test_pad_says_when_it_guesses_that_a_list_of_arrays_is_a_sequence(capsys):
    data = [{"x": [np.ones(2)] * n} for n in (1, 3)]
    for options, is_told in (({}, True), ({"fields": "x"}, False)):
        assert first(data, {"pad": options})["x"].shape == (2, 3, 2)
        assert ("for a sequence" in capsys.readouterr().err) == is_told


def test_shapes_that_differ_inside_a_field_get_advice_that_works():
    with pytest.raises(DataError, match=r'"0\.1" has the shape (.|\n)*make this one of its own'):
        first([((0, np.ones(n)), 0) for n in (1, 2)])


def test_views_move_with_a_batch_that_has_added_fields():
    batch = first([([torch.ones(2)] * 2, 0)], with_index=True).to("meta")
    assert [view.is_meta for view in batch[0]] == [True, True]


def test_lists_of_numbers_and_of_dicts_stay_one_value():
    batch = first([{"ids": [1, 2], "boxes": [[1, 2]], "notes": [{"a": 1}]}] * 3)
    assert (batch["ids"].shape, batch["boxes"].shape) == ((3, 2), (3, 1, 2))
    assert batch["notes"] == [[{"a": 1}]] * 3


def test_a_sample_that_holds_itself_is_a_bad_sample():
    endless = {}
    endless["self"] = endless
    data = [{"x": {"a": 1}}, {"x": endless}]
    with pytest.raises(DataError, match="nested too deeply"):
        first(data, {"select": {"fields": "x"}})
    assert first(data, {"select": {"fields": "x"}}, on_error="skip")["x"]["a"].tolist() == [1]


def test_an_arrow_table_is_refused_since_its_items_are_columns():
    import pyarrow

    with pytest.raises(ConfigError, match=r"Arrow Table.*\n.*to_pandas"):
        loader_of(pyarrow.table({"a": [1, 2], "b": [3, 4]}))
