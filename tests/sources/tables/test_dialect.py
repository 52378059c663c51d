import pytest

from pipelines import ConfigError, DataError
from tests.helpers import column, loader_of, write
from tests.sources.test_tables import rows_of
from tests.support.streams import piped

ALIGNED = {"delimiter": "whitespace"}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (" a  b \n1\t \t2\n \n  é\xa0x   4 ", ALIGNED, [["a", "b"], ["1", "2"], ["é\xa0x", "4"]]),
        ('"a"  "b c"\n"x y " 2\n', ALIGNED, [["a", "b c"], ["x y ", "2"]]),
        ('a b\n"x 2\n', ALIGNED, [["a", "b"], ['"x', "2"]]),
        (
            '7-1 "GO"  DO YOU \n7-2   HEAR\n',
            {**ALIGNED, "names": ["id", "text"], "max_columns": 2},
            [["id", "text"], ["7-1", '"GO"  DO YOU'], ["7-2", "HEAR"]],
        ),
        (
            'id,text\n1,a, "b",\n2,\n',
            {"delimiter": ",", "max_columns": 2},
            [["id", "text"], ["1", 'a, "b",'], ["2", ""]],
        ),
        ("x\ty\nr\t1\t2\n", {"first_column": "id"}, [["id", "x", "y"], ["r", "1", "2"]]),
    ],
)
def test_aligned_columns_and_the_rest_of_a_line(content, options, expected, ending):
    content = content.replace("\n", ending)
    assert rows_of(content, **options) == expected
    batches = piped("tsv", content, 7, **options)
    assert column(batches, expected[0][-1]) == [row[-1] for row in expected[1:]]


def test_a_count_above_a_header_that_lacks_the_first_name(capsys):
    content = "2\nBald Young \n1.jpg -1  1\n2.jpg  1 -1\n"
    values = [["1.jpg", "-1", "1"], ["2.jpg", "1", "-1"]]
    assert rows_of(content, **ALIGNED, first_column="file") == [["file", "Bald", "Young"], *values]
    assert not capsys.readouterr().err
    assert rows_of("3" + content[1:], **ALIGNED) == [["column_1", "Bald", "Young"], *values]
    said = capsys.readouterr().err
    assert "source.first_line" in said
    assert "source.first_column" in said


def test_an_aligned_row_of_another_width_is_named():
    source = {"type": "tsv", "path": write("t.tsv", "a b\n1 2\n3\n5 6\n"), **ALIGNED}
    with pytest.raises(DataError, match=r"line 3: 1 field where 2 (.|\n)*now whitespace"):
        loader_of(source)
    assert column(loader_of(source, on_error="skip"), "a") == ["1", "5"]
    with pytest.raises(ConfigError, match="max_columns"):
        loader_of({**source, "max_columns": 2, "quoting": "csv"})
