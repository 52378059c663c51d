import pytest

import pipelines
from pipelines import ConfigError
from tests.helpers import column, loader_of, write

NAMES = ["s-08.txt", "s-09.txt", "s-10.txt", "a/1.txt", "a/2.text", "a/3.txt", "b/1.txt"]


@pytest.fixture(autouse=True)
def files(isolated):
    for name in [*NAMES, "{x,y}.txt", "{a,c}/1.txt", "{a,c}/2.txt"]:
        write(name, name)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("s-{08..10}.txt", NAMES[:3]),
        ("s-{10..09}.txt", ["s-10.txt", "s-09.txt"]),
        ("{b,a}/1.txt", ["b/1.txt", "a/1.txt"]),
        ("{a,b}", NAMES[3:]),
        ("a/*.{text,txt,md}", NAMES[3:6]),
        ("{x,y}.txt", ["{x,y}.txt"]),
        ("{a,c}/{1..2}.txt", ["{a,c}/1.txt", "{a,c}/2.txt"]),
    ],
)
def test_braces_are_expanded_unless_they_are_part_of_a_name(path, expected):
    loader = pipelines.load("source=text", f"source.path={path}", "loader.workers=0")
    assert column(loader, "text") == expected


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("s-{08..11}.txt", r"is incomplete: .*s-11\.txt matches no file"),
        ("{a,d}/*.txt", r"d/\*\.txt matches no file"),
        ("{1..9999}-{1..9999}", "stands for 99,980,001 paths"),
        ("{a,a}/1.txt", "twice"),
    ],
)
def test_missing_repeated_and_countless_members_are_refused(path, message):
    with pytest.raises(ConfigError, match=message):
        loader_of({"type": "text", "path": path})


def test_partners_pair_by_what_the_braces_stand_for():
    fields = {"x": "a/{1,3}.txt", "y": "a/{3,1}.txt"}
    (batch,) = loader_of({"type": "text", "fields": fields})
    assert batch["x"] == batch["y"] == ["a/1.txt", "a/3.txt"]


def test_braces_that_a_shell_has_expanded_are_noticed(capsys):
    pipelines.load("source=text", *(f"source.path={name}" for name in NAMES[:3]))
    assert "only the last counts" in capsys.readouterr().err
