import pytest

from pipelines import DataError
from tests.helpers import write
from tests.support.pictures import images_in, labelled, shaded, table_of


@pytest.mark.parametrize(
    "content",
    [
        "a b.png cat\nc.png   dog\n",
        "2\r\nanimal \r\na b.png  cat\r\n\r\nc.png  dog",
        "file animal\nc dog\nd/images/a b.png cat\n",
        "a b.png\tcat\nc.png\tdog\n",
        "file,animal\na b.png,cat\nc.png, dog\n",
        "a b.png cat\nc.png dog\n".encode("utf-16"),
    ],
)
def test_a_text_file_may_be_aligned_by_spaces_or_delimited(content):
    shaded("d/images/a b.png", "d/images/c.png")
    write("d/list.txt", content)
    assert labelled(labels="list.txt") == (["cat", "dog"], [0, 1])


def test_a_ragged_line_is_named():
    shaded("d/a.png", "d/b.png")
    write("d/list.txt", "a.png cat\n\nb.png sea lion\n")
    with pytest.raises(DataError, match="line 3 has 3 columns"):
        images_in(labels="list.txt")


def test_advice_names_only_options_of_this_source():
    table_of(["cat", "dog,and,more", "cat"])
    with pytest.raises(DataError, match="line 3") as error:
        images_in()
    assert "source." not in str(error.value)
    write("d/labels.csv", "p0,café\np1,thé\np2,thé\n".encode("cp1252"))
    with pytest.raises(DataError, match=r"source\.encoding"):
        images_in()
    assert labelled(encoding="cp1252") == (["café", "thé"], [0, 1, 1])


@pytest.mark.parametrize("row", ["my {0},{1}", "my {0} | {1}", "{1},my {0}"])
def test_a_delimited_txt_file_is_not_taken_as_aligned(row):
    shaded("d/my a.png", "d/my b.png")
    write("l.txt", "\n".join(row.format(*each) for each in [("a.png", "x"), ("b.png", "y z")]))
    assert labelled(labels="l.txt") == (["x", "y z"], [0, 1])
