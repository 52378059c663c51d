import csv
import os

import pytest

import pipelines
from tests.helpers import write
from tests.support.drafts import Drafted
from tests.support.pictures import shaded

NAMES = [
    "it's \"so\": #1 [a]*? {a,b}", "${oc.env:HOME} a\\${b}\\", "a\nsource: b\u2028c\x85हिंदी 😀",
    "no", "007", "???",
]  # fmt: skip


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_names_of_folders_files_and_columns_stay_text(name):
    os.mkdir(name)
    for split in ("train", "test"):
        with open(f"{name}/{name} {split}.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["id", name], [1, len(split)]])
    write(f"{name}/{name} train {name}.csv", "a,b,c\n")
    write(f"{name}/{name}.xyz", "")
    drafted = Drafted(name)
    assert set(drafted.config) == {"split", "source", "loader"}
    assert drafted.rows("test") == [{"id": 1, name: 4}]
    assert drafted.rows() == [{"id": 1, name: 5}]


def test_a_path_with_an_interpolation_survives_hydra_too():
    top = "".join(NAMES)
    shaded(*(f"{top}/{split}/{part}/0.png" for split in ("train", "val") for part in ("hr", "lr")))
    config = write("my.yaml", Drafted(top).text)
    (batch,) = pipelines.load(config, "split=val", "loader.workers=0", "loader.progress=false")
    assert sorted(batch) == ["hr", "lr"]


def test_a_doubt_stands_above_its_option():
    lines = Drafted(write("a.csv", "1,2\n3,4\n")).text.splitlines()
    above = lines[: lines.index("  names: [column_1, column_2]")]
    start = next(line for line in reversed(above) if not line.startswith("  #   "))
    assert start.startswith("  # Unsure: The first line is taken as data")
