import gzip

import pytest

from pipelines import DataError
from tests.helpers import column, loader_of, write
from tests.support.streams import ROWS, piped


@pytest.mark.parametrize(
    "content",
    [
        "id\ttext\n" + ROWS,
        ("id\ttext\n" + ROWS).replace("\n", "\r\n")[:-2].encode("utf-16"),
        gzip.compress(("Title\nid\ttext\n\n" + ROWS).encode(), mtime=0),
        "id\ttext\n" + ROWS + '100\t"stray\n101\tend\n',
        "id\ttext\n" + ROWS + '100\t"a ""quoted""\ttab"\n',
        'id,text\n1,"two\nlines"\n2,b',
    ],
    ids=["plain", "utf-16", "packed", "stray quote", "csv quotes", "commas"],
)
@pytest.mark.parametrize("chunk", [7, 10_000])
def test_a_table_in_a_pipe_reads_as_it_does_in_a_file(content, chunk):
    options = {"types": {"id": "int64"}}
    expected = list(loader_of({"type": "tsv", "path": write("t.tsv", content), **options}))
    batches = piped("tsv", content, chunk, **options)
    assert [column(batches, name) for name in ("id", "text")] == [
        column(expected, name) for name in ("id", "text")
    ]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_faults_in_a_piped_table_are_named_or_skipped():
    bad = "id\ttext\n" + ROWS + "x\ta\n7\n8\tb\n"
    batches = piped("tsv", bad, types={"id": "int64"}, loader={"on_error": "skip"})
    assert column(batches, "id") == [*range(100), 8]
    with pytest.raises(DataError, match="pipe, line 103: 1 field where 2"):
        piped("tsv", bad, 10_000)
    with pytest.raises(DataError, match="either 1 or 2 rows"):
        piped("tsv", 'id\ttext\n1\t"a\n2\tb"\n')


def test_a_pipe_whose_header_comes_late_or_never_is_not_taken_for_empty():
    assert piped("tsv", (" " * 999 + "\n") * 200 + "a\nx\n", 4096) == [{"a": ["x"]}]
    with pytest.raises(DataError, match=r"(?s)no whole row.*max_row_bytes"):
        piped("tsv", "x" * 200_000, 4096, max_row_bytes=1000)
