import numpy as np
import pytest

from pipelines import DataError
from tests.helpers import write
from tests.support.loaders import read


def test_parallel_files_pair_by_name():
    for name in ("a.en", "b.en", "b.hi", "c.hi"):
        write(name, name)
    fields = {"en": "*.en", "hi": "*.hi"}
    with pytest.raises(DataError, match=r"a\.en would pair with .*b\.hi"):
        read("text", fields=fields)
    assert read("text", fields=fields, pair_by="order")["hi"] == ["b.hi", "c.hi"]


def write_sides(kind, names):
    for name in names:
        number = int(name.partition("/")[2][0])
        write(f"{name}.{kind}", np.array([number]) if kind == "npy" else str(number))


@pytest.mark.parametrize("kind", ["npy", "text"])
def test_partners_are_found_though_their_files_sort_differently(kind):
    write_sides(kind, ["en/1", "en/2", "en/3", "late/1", "early/2", "early/3"])
    fields = {"en": "en", "hi": ["early", "late"]}
    got = read(kind, fields=fields)
    assert got["en"] == got["hi"]
    assert list(map(int, got["en"])) == [1, 2, 3]


@pytest.mark.parametrize("kind", ["npy", "text"])
def test_every_format_names_a_file_without_a_partner_alike(kind):
    write_sides(kind, ["en/1", "en/2", "hi/1"])
    with pytest.raises(DataError, match=rf'en/2\.{kind} has no partner in "hi"'):
        read(kind, fields={"en": "en", "hi": "hi"})
    with pytest.raises(DataError, match='"en" has 2 files and "hi" has 1'):
        read(kind, fields={"en": "en", "hi": "hi"}, pair_by="order")
