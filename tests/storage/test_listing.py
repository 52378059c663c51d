import os

import pytest

from pipelines import ConfigError
from pipelines.storage.listing import list_files
from tests.helpers import write
from tests.support.stores import new_store


def listed(patterns, **options):
    listing = list_files(
        new_store(), patterns, (".npy",), option="source.path", progress=False, **options
    )
    return [os.path.relpath(path) for path in listing.paths]


def touch(*names):
    for name in names:
        write(name, b"")


def test_a_folder_is_listed_in_natural_order_without_hidden_or_other_files():
    touch("d/10.npy", "d/2.npy", "d/2/1.NPY", "d/.h.npy", "d/.git/1.npy", "d/__MACOSX/1.npy", "d/x")
    assert listed("d") == ["d/2/1.NPY", "d/2.npy", "d/10.npy"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*/a?.npy", ["x/a1.npy", "y/a2.npy"]),
        ("**/a*.npy", ["a0.npy", "x/a1.npy", "x/z/a3.npy", "y/a2.npy"]),
        ("x/**", ["x/a1.npy", "x/z/a3.npy"]),
        ("*/z/*", ["x/z/a3.npy"]),
        ("[!x]/a[0-5].npy", ["y/a2.npy"]),
        (["y", "a0.npy"], ["y/a2.npy", "a0.npy"]),
    ],
)
def test_globs_and_lists(pattern, expected):
    touch("a0.npy", "x/a1.npy", "y/a2.npy", "x/z/a3.npy")
    assert listed(pattern) == expected


def test_a_name_that_exists_is_no_glob():
    touch("run[1]/a.npy", "run1/b.npy")
    assert listed("run[1]") == listed("*.npy", root="run[1]") == ["run[1]/a.npy"]


def test_linked_folders_are_followed_and_loops_are_not():
    touch("real/a.npy", "d/b.npy")
    os.symlink("../real", "d/link")
    os.symlink(".", "d/self")
    assert listed("d") == ["d/b.npy", "d/link/a.npy"]


def test_a_file_listed_twice_is_refused():
    touch("a.npy")
    with pytest.raises(ConfigError, match=r"a\.npy twice"):
        listed(["a.npy", "*.npy"])


def test_a_path_that_matches_nothing_offers_the_nearest_name():
    touch("train/a.npy")
    with pytest.raises(ConfigError, match='Did you mean "train"'):
        listed("trian/*.npy")
    with pytest.raises(ConfigError, match="matches no file"):
        listed(["train", "missing.npy"])
