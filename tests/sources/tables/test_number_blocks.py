import pytest

from pipelines import DataError
from pipelines.sources.tables.cell_types import Converter
from tests.sources.test_tables import rows_of

NAMES = ["name", *(f"p{n}" for n in range(9))]


def table(last, delimiter=","):
    rows = [NAMES, ["a", *"012345678"], ["b", *"12345678", last]]
    return "".join(delimiter.join(row) + "\n" for row in rows)


@pytest.mark.parametrize("pattern", ["p*", "P?", "p0..p8"])
@pytest.mark.parametrize(("mark", "delimiter"), [(",", None), ("  ", "whitespace")])
def test_many_float_columns_are_read_in_one_call(pattern, mark, delimiter, monkeypatch):
    monkeypatch.delattr(Converter, "convert")
    got = rows_of(table("9.5", mark), "csv", types={pattern: "float32"}, delimiter=delimiter)
    assert got == [NAMES, ["a", *range(9)], ["b", *range(1, 9), 9.5]]


@pytest.mark.parametrize(("cell", "value"), [("9", 9), ("1e2", 100), ('"9"', 9), ("", 77)])
def test_they_are_read_as_single_columns_are(cell, value):
    got = rows_of(table(cell), "csv", types={"p0": "str", "p*": "uint8"}, fill={"*": 77})
    assert got[2] == ["b", "1", *range(2, 9), value]


@pytest.mark.parametrize(
    ("cell", "kind"),
    [("256", "uint8"), ("-1", "uint64"), ("1.5", "int64"), ("1_0", "float32"), ("1e39", "float32")],
)
def test_a_cell_that_does_not_fit_is_named(cell, kind):
    with pytest.raises(DataError, match='line 3, column "p8"'):
        rows_of(table(cell), "csv", types={"p*": kind})
