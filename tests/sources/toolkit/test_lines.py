import pytest

from pipelines import DataError
from pipelines.sources.toolkit import lines as lines_module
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


def test_a_long_first_line_is_searched_only_a_few_times():
    searches = []

    class Chunk(bytes):
        def __contains__(self, wanted):
            searches.append(wanted)
            return super().__contains__(wanted)

    (block,) = lines_module.line_blocks([Chunk(b"x" * 20_000)] * 500, "a.txt", False)
    assert block.lines.stops.tolist() == [10**7]
    assert len(searches) < 5 * 500


def test_a_long_run_of_carriage_returns_among_many_lines():
    found = read("text", write("a.txt", "a\r\n" * 50_000 + "b" + "\r" * 800_000 + "\n"))["text"]
    assert found == ["a"] * 50_000 + ["b"]
