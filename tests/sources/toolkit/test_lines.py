import pytest

from pipelines import ConfigError, Context, DataError, Files
from pipelines.sources.toolkit import lines as lines_module
from pipelines.testing import check_source
from tests.helpers import loader_of, write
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


class Numbers:
    def __init__(self, parse_batch):
        self.parse_batch = parse_batch

    def __call__(self, line):
        return {"n": int(line)}


def as_numbers(lines):
    return {"n": list(map(int, lines))}


def one_too_many(lines):
    return {"n": [int(line) + 1 for line in lines]}


def numbers_in(text, parse_batch, cache):
    return Files(Context("train", cache, False), write("n.txt", text)).lines(Numbers(parse_batch))


def test_a_batch_that_fails_to_parse_has_its_bad_line_named(cache):
    with pytest.raises(DataError, match=r"n\.txt, line 2: ValueError"):
        list(loader_of(numbers_in("1\nx\n3\n", as_numbers, cache)))


@pytest.mark.parametrize("answer", [[1, 2], {"n": [1]}, {"n": iter([1, 2])}])
def test_an_odd_answer_of_parse_batch_is_refused(answer, cache):
    with pytest.raises(ConfigError, match=r"parse_batch returned .* for 2 lines"):
        list(loader_of(numbers_in("1\n2\n", lambda _: answer, cache)))


def test_parse_batch_is_checked_against_parse(cache):
    check_source(numbers_in("1\r\n2\r\n", as_numbers, cache))
    with pytest.raises(AssertionError, match='"n" of sample 0 is 2 from parse_batch'):
        check_source(numbers_in("1\n2\n", one_too_many, cache))
