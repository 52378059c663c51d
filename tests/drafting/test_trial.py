from pipelines.drafting import trial
from tests.helpers import write
from tests.support.drafts import Drafted


def test_small_data_is_counted_and_the_sources_doubts_become_comments(capsys):
    drafted = Drafted(write("a.csv", "id,text\n1,a\n" * 2))
    assert "The source has 3 samples." in drafted.text
    assert "repeats the header" in drafted.unsure
    assert not capsys.readouterr().err


def test_a_config_that_fails_says_so():
    drafted = Drafted(write("a.csv", "id,text\n1,a\n2,b\n3,c,d\n"))
    assert "As it stands, split=train fails." in drafted.unsure
    assert "line 4" in drafted.unsure


def test_large_data_is_not_indexed(cache, monkeypatch):
    monkeypatch.setattr(trial, "MOST_BYTES", 10)
    assert "samples." not in Drafted(write("a.csv", "id,text\n1,a\n")).text.partition("\n\n")[0]
    assert not list(cache.iterdir())
