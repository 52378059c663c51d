import gzip

import pytest

from tests.helpers import write
from tests.support.drafts import Drafted


@pytest.mark.parametrize(
    "name", ["{}.txt", "wiki.{}.raw", "{}/part-0.txt", "{}.txt.gz", "{0}/{0}_book.txt"]
)
def test_splits_go_by_the_datas_spelling(name):
    for split in ("train", "valid"):
        text = f"{split}\n\nend\n".encode()
        write("d/" + name.format(split), gzip.compress(text) if name.endswith("gz") else text)
    drafted = Drafted()
    assert drafted.splits == ["train", "valid"]
    assert drafted.column("text", "valid") == ["valid", "end"]
    assert "Blank lines are left out" in drafted.unsure


@pytest.mark.parametrize("name", ["{split}.{side}", "{split}.{side}.txt", "{split}/{side}.txt"])
def test_parallel_files_are_paired(name):
    for split in ("train", "test"):
        for side in ("en", "no"):
            write("d/" + name.format(split=split, side=side), f"{split} {side}\n")
    drafted = Drafted()
    assert drafted.rows() == [{"en": "train en", "no": "train no"}]
    assert drafted.rows("test") == [{"en": "test en", "no": "test no"}]


def test_many_short_files_are_documents():
    for n in range(10):
        write(f"d/{n}.txt", f"Title\n{n}")
    drafted = Drafted()
    assert drafted.column("text") == [f"Title\n{n}" for n in range(10)]
    assert "write unit: line" in drafted.unsure


def test_documents_in_class_folders():
    for n in range(12):
        write(f"d/{'test' if n < 2 else 'train'}/{'pos' if n % 2 else 'neg'}/{n}.txt", str(n))
    assert Drafted().rows("test") == [{"text": "0", "label": 0}, {"text": "1", "label": 1}]
