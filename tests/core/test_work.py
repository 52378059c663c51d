from types import SimpleNamespace

from pipelines.core.work import Work, work_of


def test_an_unknown_work_is_told_once_and_promises_nothing(capsys):
    assert work_of(SimpleNamespace(work="Light")) is Work.LIGHT
    assert not capsys.readouterr().err
    assert [work_of(SimpleNamespace(work="brisk")) for _ in range(2)] == [Work.UNKNOWN] * 2
    assert capsys.readouterr().err.count('work = "brisk", which is ignored') == 1
