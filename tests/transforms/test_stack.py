import numpy as np
import pytest
import torch

from pipelines import ConfigError, DataError
from tests.helpers import Arrays, column, loader_of, write
from tests.support.decoding import decoded

TABLE = "id,p2,p1,q\na,1,2,3\nb,4,5,6\n"


def stacked(content=TABLE, types=None, loader=None, **options):
    source = {"type": "csv", "path": write("t.csv", content), "types": types}
    return list(loader_of(source, {"stack": options}, **(loader or {})))


@pytest.mark.parametrize("types", [None, {"p2..q": "int64"}, {"p1": "float32"}])
@pytest.mark.parametrize("fields", ["p2..q", ["p*", "q"], ["p2", "p1", "q"]])
def test_text_and_numbers_become_one_array(fields, types):
    (batch,) = stacked(types=types, fields=fields, into="x", shape=[3, 1], dtype="uint8")
    assert list(batch) == ["id", "x"]
    assert batch["x"].dtype == torch.uint8
    assert batch["x"].tolist() == [[[1], [2], [3]], [[4], [5], [6]]]


def test_text_is_float32_and_arrays_get_a_new_first_axis():
    (batch,) = stacked(fields=["q", "p1"], keep=True)
    assert (batch["data"].dtype, batch["q"]) == (torch.float32, ["3", "6"])
    assert batch["data"].tolist() == [[3, 2], [6, 5]]
    source = Arrays(a=np.zeros((4, 3), np.int16), b=np.ones((4, 3), np.int16))
    (batch,) = loader_of(source, {"stack": {"fields": "*"}})
    assert (batch["data"].dtype, batch["data"][3].tolist()) == (torch.int16, [[0] * 3, [1] * 3])


@pytest.mark.parametrize("cell", ["", "x", "1_0", "256", "1.5", "nan"])
def test_a_cell_that_does_not_fit_is_named_or_skipped(cell):
    content, options = TABLE.replace("5", cell), {"fields": "p*", "dtype": "uint8"}
    with pytest.raises(DataError, match=r'line 3.*"p1" is'):
        stacked(content, **options)
    assert column(stacked(content, loader={"on_error": "skip"}, **options), "data") == [[1, 2]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fields": "z*"}, "names no field"),
        ({"fields": "p*", "shape": [3]}, "holds 3 values"),
        ({"fields": "p*", "into": "q"}, '"q" already'),
    ],
)
def test_options_that_do_not_fit_the_fields_are_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        stacked(**options)


def test_text_that_float32_would_round_by_whole_units_needs_a_dtype():
    source, stack = Arrays(a=["16777217"]), {"fields": "a"}
    with pytest.raises(DataError, match="Give stack a dtype"):
        list(decoded(source, None, {"stack": stack}))
    (batch,) = decoded(source, None, {"stack": stack | {"dtype": "int64"}})
    assert batch["data"].tolist() == [[16777217]]
