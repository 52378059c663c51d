import os
import pickle
import re
import runpy
import shutil

import numpy as np
import pytest

from pipelines import ConfigError, Context, DataError, Files
from pipelines.testing import check_source
from tests.helpers import column, loader_of, write


@pytest.fixture
def files(cache):
    for name, content in {"d/1.bin": b"abcd", "d/2.bin": b"", "d/10.bin": b"efg"}.items():
        write(name, content)
    return Files(Context("train", cache, False), "d", [".bin"])


def test_files_open_and_gather_by_number(files):
    assert files.paths == files.locations == [os.path.abspath(f"d/{n}.bin") for n in (1, 2, 10)]
    with files.open(2) as file:
        assert file.read() == b"efg"
    assert files.gather([2, 0, 1, 0], [1, 2, 0, 0], [3, 4, 0, 1]) == [b"fg", b"cd", b"", b"a"]
    assert files.gather(0, [0, 1], [1, 4]) == [b"a", b"bcd"]
    assert files.gather([], [], []) == []


@pytest.mark.parametrize("wanted", [(3, 0, 1), (-1, 0, 1), (0, -1, 1), (0, 2, 1)])
def test_a_range_outside_its_file_is_refused(files, wanted):
    with pytest.raises(IndexError, match=r"no file|takes starts from 0"):
        files.gather(*wanted)


def test_a_file_that_is_too_short_or_no_number_is_named(files):
    with pytest.raises(DataError, match=r"1\.bin has 4 bytes, but those from 0 to 5"):
        files.gather(0, 0, 5)
    with pytest.raises(IndexError, match="Files go by number"):
        files.open("1.bin")


def test_a_file_that_has_changed_is_refused_however_it_is_read(files):
    write("d/1.bin", b"abcde")
    for read in (files.open, files.require_unchanged, lambda number: files.gather(number, 0, 1)):
        with pytest.raises(DataError, match=r"1\.bin has changed since it was indexed"):
            read(0)


def letters_of(file):
    yield from file.read().decode()


def size_of(path):
    yield os.path.getsize(path)


def test_a_scan_gets_a_path_or_an_open_file(files):
    assert files.index(size_of) == [[4], [0], [3]]
    assert files.index(letters_of, opened=True) == [list("abcd"), [], list("efg")]


class Letters:
    def __init__(self, files):
        self.files = files

    def __call__(self, numbers, rows):
        return {"letter": self.files.gather(numbers, rows, rows + 1)}


def test_rows_are_numbered_placed_and_fingerprinted(files):
    source = files.rows([4, 0, 3], Letters(files))
    check_source(source)
    assert b"".join(column(loader_of(source), "letter")) == b"abcdefg"
    assert source.locate(5) == f"{files.locations[2]}, row 1"
    assert (source.fingerprint(), source.file_sizes.tolist()) == (files.fingerprint(), [4, 0, 3])
    for counts in ([4, 3], [4, 0, 2.5], [4, 0, -1], [[4], [0], [3]]):
        with pytest.raises(ConfigError, match=re.escape(f"for each of 3 files, not {counts}")):
            files.rows(counts, Letters(files))
    with pytest.raises(ConfigError, match=r"^<lambda> returned list"):
        list(loader_of(files.rows([4.0, 0, np.int32(3)], lambda numbers, rows: [])))


def test_copies_are_made_once_and_can_be_mapped(files):
    made = []

    def shouted(number):
        made.append(number)
        with files.open(number) as file:
            yield file.read().upper()

    for _ in range(2):
        copies = pickle.loads(pickle.dumps(files.mapped_copies("shouted", shouted)))
        assert [bytes(copy) for copy in copies] == [b"ABCD", b"", b"EFG"]
    assert sorted(made) == [0, 1, 2]
    assert not copies[0].flags.writeable
    paths = files.copies("sizes", lambda path: [bytes([os.path.getsize(path)])])
    assert [np.fromfile(path, np.uint8).tolist() for path in paths] == [[4], [0], [3]]


def test_mapped_copies_that_are_lost_after_their_release_are_made_again(files, cache):
    copies = files.mapped_copies("numbers", lambda number: [b"%d" % number])
    held = copies[2]
    copies.release_files()
    shutil.rmtree(cache)
    assert bytes(copies[2]) == bytes(held) == b"2"
    assert bytes(pickle.loads(pickle.dumps(copies))[1]) == b"1"


@pytest.mark.parametrize("how", ["copies", "mapped_copies"])
def test_a_copy_is_made_again_when_the_code_that_makes_it_changes(files, how):
    for text in (b"old", b"new"):
        make = runpy.run_path(write("maker.py", f"def make(_): yield {text}"))["make"]
        copy = getattr(files, how)("same name", make)[0]
        assert bytes(np.fromfile(copy, np.uint8) if how == "copies" else copy) == text


def test_partners_in_one_folder_need_suffixes_of_their_own(cache):
    for name in ("1.wav", "1.txt", "2.wav", "2.txt"):
        write(f"d/{name}", "")
    context, fields = Context("train", cache, False), {"sound": "d", "text": "d"}
    with pytest.raises(ConfigError, match='"sound" and "text" name the same files'):
        Files.paired(context, fields, [".wav", ".txt"])
    sides = Files.paired(context, fields, {"sound": [".wav"], "text": ".txt"})
    names = [list(map(os.path.basename, side.locations)) for side in sides.values()]
    assert names == [["1.wav", "2.wav"], ["1.txt", "2.txt"]]


@pytest.mark.parametrize(
    ("result", "cause"),
    [({"rows": 3}, "returned dict"), (3, "returned int"), ([b"x"], "gave bytes, which JSON")],
)
def test_a_mistake_in_a_scan_is_not_blamed_on_the_file(files, result, cause):
    with pytest.raises(ConfigError, match=f"the scan {cause}"):
        files.index(lambda path: result)


def test_a_scan_may_yield_numpy_numbers(files):
    values = [np.int64(3), {"shape": np.arange(2)}, np.float32(0.5)]
    assert files.index(lambda path: values) == [[3, {"shape": [0, 1]}, 0.5]] * 3


def test_ranges_of_one_length_are_gathered_as_rows(files):
    rows = files.gather_rows([2, 0, 0], [1, 2, 0], 2)
    assert (rows.shape, rows.tobytes(), rows.flags.writeable) == ((3, 2), b"fgcdab", True)
    assert files.gather_rows([], [], 2).shape == (0, 2)
    with pytest.raises(DataError, match=r"10\.bin has 3 bytes, but those from 2 to 4"):
        files.gather_rows([0, 2], 2, 2)
    with pytest.raises(IndexError, match="There is no file -1"):
        files.gather_rows([0, -1], 0, 2)
    for start, length in ((3, -2), (-1, 2), (0, 2.0), (0, np.array([2]))):
        with pytest.raises(IndexError, match=r"gather_rows takes .*, not (-|2.0|array)"):
            files.gather_rows([0], start, length)


@pytest.mark.parametrize(("window", "expected"), [(None, 8), (2, 16)])
def test_rows_take_their_fixed_size_from_the_reader(files, window, expected):
    def read(numbers, rows):
        return {"row": rows}

    read.fixed_sample_bytes = 8
    assert files.rows([4, 0, 3], read, window=window).fixed_sample_bytes == expected
    read.fixed_sample_bytes = "8"
    with pytest.raises(ConfigError, match="fixed_sample_bytes is '8'"):
        loader_of(files.rows([4, 0, 3], read, window=window))
