import os

import pytest

import pipelines
from tests.helpers import ROOT, column, python, succeeded, write


def test_the_output_runs_from_another_folder(act, monkeypatch):
    write("d/train.csv", "id,text\n1,a\n2,b\n")
    write("d/val.csv", "id,text\n3,c\n")
    text = act("init", "d", "cache_dir=cache")
    assert text.count("# Unsure:") == 1
    (said,) = act.err.splitlines()
    assert "1 comment" in said
    assert said.endswith("pipelines my.yaml action=inspect")
    assert sorted(os.listdir("d")) == ["train.csv", "val.csv"]

    write("elsewhere/my.yaml", text)
    monkeypatch.chdir("elsewhere")
    assert "text" in act("my.yaml", "action=inspect", "loader.workers=0")
    assert column(pipelines.load("my.yaml", "split=val", "loader.workers=0"), "id") == [3]
    assert os.listdir() == ["my.yaml"]


@pytest.mark.parametrize(
    ("arguments", "files", "said"),
    [
        ([], [], "init needs the path"),
        (["d", "e"], [], 'does not take "e"'),
        (["d", "loader.batch_size=1"], [], "Only storage.KEY=VALUE"),
        (["dat"], ["data/a.csv"], 'Did you mean "data"?'),
        (["d"], ["d/.hidden.csv"], "holds no data files."),
        (["d"], ["d/README.md"], "no data files, only README.md"),
        (["d"], ["d/a.dcm"], "no shipped source reads a.dcm.\nA plugin"),
        (["d/a.zip"], ["d/a.zip"], "Unpack the archive"),
        (["-"], [], "is a pipe"),
    ],
)
def test_an_error_names_the_cause_and_prints_no_config(act, arguments, files, said):
    for name in files:
        write(name, b"\0\xff")
    assert act("init", *arguments, code=2) == ""
    assert said in act.err


def test_it_writes_utf8_in_any_locale_and_does_not_import_torch():
    write("d/a.csv", "id,é\n1,2\n")
    code = (
        "import atexit, sys; from pipelines.cli import main\n"
        "atexit.register(lambda: print('torch' in sys.modules)); main()"
    )
    env = {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": str(ROOT)}
    text = succeeded(python("-c", code, "init", "d", env=env, encoding="utf-8"))
    assert '"é": int64' in text
    assert text.endswith("\nFalse\n")
