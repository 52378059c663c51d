import pytest

from pipelines import DataError
from tests.helpers import write
from tests.support.loaders import read


def test_lines_across_chunks_and_files():
    lines = [f"{n} " + "x" * (n * 7919 % 30_000) for n in range(200)] + ["y" * 3_000_000, "a\rb"]
    write("lines/2.txt", "\r\n".join(lines[:100]))
    write("lines/3.txt", "")
    write("lines/10.txt", "\n".join(lines[100:]))
    assert read("text", "lines")["text"] == lines
    assert sorted(read("text", "lines", {"shuffle": True})["text"]) == sorted(lines)


def test_undecodable_lines_are_named():
    with pytest.raises(DataError, match=r"a\.txt, line 2: this is not UTF-8(?s:.*)encoding"):
        read("text", write("a.txt", b"a\n" + "한글".encode("cp949")))
    with pytest.raises(DataError, match="utf-16-le"):
        read("text", write("b.txt", "ab\ncd".encode("utf-16-le")))
