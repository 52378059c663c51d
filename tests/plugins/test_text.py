import gzip

import pytest

from pipelines import DataError
from tests.helpers import write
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
