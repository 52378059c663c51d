import pytest

from tests.helpers import write
from tests.support.drafts import Drafted


@pytest.mark.parametrize(
    ("name", "train", "test"), [("{}Data.csv", "Train", "Test"), ("{}.txt", "training", "testing")]
)
def test_split_train_finds_its_files_however_they_spell_it(name, train, test):
    for split in (train, test):
        write("d/" + name.format(split), f"id,text\n1,{split}\n")
    drafted = Drafted()
    assert drafted.splits == ["train", test]
    assert drafted.column("text", "train")[-1].endswith(train)
    assert drafted.column("text", test)[-1].endswith(test)
