import bz2
import gzip
import lzma
import math

import pytest
from backports import zstd

from pipelines import DataError
from tests.helpers import write
from tests.support.drafts import Drafted

TABLE = "id,zip,score,text\n1,007,0.5,a\n2,120,1.5,NA\n"
ROWS = [
    {"id": 1, "zip": "007", "score": 0.5, "text": "a"},
    {"id": 2, "zip": "120", "score": 1.5, "text": "NA"},
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", TABLE),
        ("a.tsv", TABLE.replace(",", "\t")),
        ("a.txt", TABLE.replace(",", "\t")),
        ("a.csv", TABLE.replace(",", ";").replace(".", ",")),
        ("a.csv", TABLE.replace("\n", "\r\n").encode("utf-16")),
        ("a.csv", "Exported today\n" + TABLE),
        ("a.csv.gz", gzip.compress(TABLE.encode())),
        ("a.csv.bz2", bz2.compress(TABLE.encode())),
        ("a.csv.xz", lzma.compress(TABLE.encode())),
        ("a.csv.zst", zstd.compress(TABLE.encode())),
    ],
    ids=range(10),
)
def test_numbers_get_types_and_codes_stay_text(name, content):
    drafted = Drafted(write(f"d/{name}", content))
    assert drafted.rows() == ROWS
    assert "Judged from the first 2 rows" in drafted.unsure


@pytest.mark.parametrize(
    "text",
    [
        "1,2\n3,4\n",
        "0,0\n3,4\n",
        "Go.,Va !\nHi.,Salut.\n",
        "5.1,setosa\n4.9,setosa\n",
        "1,NA\n3,4\n",
    ],
)
def test_a_first_line_of_data_is_not_lost(text):
    drafted = Drafted(write("a.csv", text))
    assert len(drafted.rows()) == 2
    assert "If it is a header, remove names" in drafted.unsure


@pytest.mark.parametrize(
    ("text", "is_told"),
    [
        ("cat,animal\nx,y\n", True),
        ("say your name,question\nhello,greeting\n", True),
        ("height,width\n1,2\n", False),
        ("question,answer\nwhy,so\n", False),
    ],
)
def test_a_header_that_nothing_confirms_is_told(text, is_told):
    assert ("taken as the header" in Drafted(write("a.csv", text)).unsure) == is_told


def test_a_cell_that_keeps_numbers_from_their_type_is_named():
    assert "n has Total" in Drafted(write("a.csv", "n,text\n1,a\n2,b\nTotal,\n")).unsure


def test_years_in_a_header_do_not_make_it_data():
    drafted = Drafted(write("a.csv", "country,2019,2020,2021\nPeru,1.5,2,3\nChad,3.5,4,5\n"))
    assert drafted.column("2019") == [1.5, 3.5]
    assert "taken as the header" in drafted.unsure


def test_no_digit_is_lost():
    text = "id,time,gap\n9007199254740993,1700000000.25,1\n2,0.123456789,\n"
    drafted = Drafted(write("a.csv", text))
    first, second = drafted.rows()
    assert first == {"id": 9007199254740993, "time": 1700000000.25, "gap": 1}
    assert second["time"] == 0.123456789
    assert math.isnan(second["gap"])
    assert "become NaN" in drafted.unsure


def test_a_test_split_may_lack_the_label():
    write("d/train.csv", "name,age,label\nAda,30,1\nBo,40,0\n")
    write("d/test.csv", "name,age\nCy,50\n")
    write("d/sample_submission.csv", "name,label\nCy,0\n")
    drafted = Drafted()
    assert drafted.column("label") == [1, 0]
    assert drafted.rows("test") == [{"name": "Cy", "age": 50}]
    assert "Not read: sample_submission.csv" in drafted.unsure


def test_a_column_may_name_the_split():
    drafted = Drafted(write("a.csv", "text,split\na,train\nb,test\nc,train\n"))
    assert (drafted.column("text"), drafted.column("text", "test")) == (["a", "c"], ["b"])


def test_an_encoding_is_not_guessed():
    drafted = Drafted(write("a.csv", "id,text\n1,café\n".encode("cp1252")))
    assert "is not UTF-8" in drafted.unsure
    with pytest.raises(DataError, match="encoding"):
        drafted.rows()
    assert drafted.batches("train", "source.encoding=cp1252")[0]["text"] == ["café"]


def test_mnist_without_a_header():
    write("d/mnist_train.csv", f"5{',0' * 784}\n7{',9' * 784}\n")
    (batch,) = Drafted().batches()
    assert (batch["label"].tolist(), batch["image"].shape) == ([5, 7], (2, 1, 28, 28))
