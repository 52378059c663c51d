import gzip

import pytest

from pipelines import DataError
from tests.helpers import column, loader_of, write
from tests.support.loaders import read

LINES = ["one", "", "दो\u2028two", " three\x0c", "네"]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("\n".join(LINES) + "\n", {}),
        ("\r\n".join(LINES), {}),
        ("\r".join(LINES) + "\r", {}),
        ("\n".join(LINES).encode("utf-8-sig"), {}),
        ("\r\n".join(LINES).encode("utf-16"), {}),
        ("\n".join(LINES).encode("gb18030"), {"encoding": "gb18030"}),
        (gzip.compress("\n".join(LINES).encode(), mtime=0), {}),
    ],
    ids=["lf", "crlf", "cr", "bom", "utf-16", "gb18030", "gzip"],
)
def test_text_has_a_sample_on_each_line(content, options):
    path = write("a.txt", content)
    assert read("text", path, **options) == {"text": LINES}
    assert read("text", path, skip_blank=True, **options)["text"] == [*filter(None, LINES)]


def test_parallel_files_pair_line_by_line():
    write("c/train.en", "one\n\nthree\n")
    write("c/train.hi", "एक\r\nदो\r\nतीन")
    options = {"root": "c", "fields": {"en": "train.en", "hi": "train.hi"}}
    assert read("text", **options) == {"en": ["one", "", "three"], "hi": ["एक", "दो", "तीन"]}
    write("c/train.hi", "एक\nदो\n")
    with pytest.raises(DataError, match=r"train\.en has 3 lines, but .*train\.hi has 2"):
        read("text", **options)


def test_whole_files_as_samples():
    write("books/1.txt", "\ufeffOne\r\n\r\ntwo".encode())
    write("books/2.txt", "तीन\n".encode("utf-16"))
    write("books/3.txt", b"")
    write("books/4.txt.gz", gzip.compress(b"four\r"))
    source = {"type": "text", "path": "books", "unit": "file"}
    assert column(loader_of(source), "text") == ["One\n\ntwo", "तीन\n", "", "four\n"]
    source["path"] = write("old.txt", "café".encode("cp1252"))
    with pytest.raises(DataError, match=r"old\.txt.*byte 3 is not utf-8"):
        list(loader_of(source))
    assert column(loader_of(source | {"encoding": "cp1252"}), "text") == ["café"]
