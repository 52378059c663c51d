import bz2
import gzip
import lzma

import pytest
from backports import zstd

from pipelines import DataError
from tests.helpers import write
from tests.support.loaders import table

PACKERS = {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}


TEXT = "id\ttext\n" + "".join(f'{n}\t"한\n{n}"\n' for n in range(300))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("suffix", PACKERS)
def test_a_packed_table_is_unpacked_once_and_reads_as_the_plain_one(suffix, encoding, capsys):
    data = TEXT.encode(encoding)
    pack = PACKERS[suffix].compress
    write(f"d/t.tsv.{suffix}", pack(data[:1001]) + pack(data[1001:]))
    expected = list(table(write("plain.tsv", TEXT)))
    for first_time in (True, False):
        assert list(table("d")) == expected
        assert ("Unpacking" in capsys.readouterr().err) == first_time


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_cut_off_archive_is_refused_and_leaves_no_copy(suffix, cache):
    write(f"t.tsv.{suffix}", PACKERS[suffix].compress(TEXT.encode())[:-9])
    with pytest.raises(DataError, match=rf"t\.tsv\.{suffix} cannot be unpacked"):
        table()
    assert all(path.suffix == ".lock" for path in cache.glob("copies/*"))


def test_an_error_inside_names_the_packed_file():
    write("t.tsv.gz", gzip.compress(b"a\tb\n1\t2\n3\n4\t5\n"))
    with pytest.raises(DataError, match=r"t\.tsv\.gz, line 3"):
        table()


STREAMS = [b"id\n", *(b"".join(b"%d\n" % n for n in range(at, at + 99)) for at in (0, 99, 198))]


@pytest.mark.parametrize(
    ("suffix", "gap"),
    [("gz", bytes(9)), ("bz2", b""), ("xz", bytes(4)), ("zst", b"\x50\x2a\x4d\x18\2\0\0\0ab")],
)
def test_all_streams_are_read_or_the_damage_is_named(suffix, gap):
    streams, name = [PACKERS[suffix].compress(each) + gap for each in STREAMS], f"t.tsv.{suffix}"
    whole, third = b"".join(streams), len(streams[0] + streams[1])
    assert table(write(name, whole)).num_samples == 297
    for damaged in (
        whole[:third] + b"?" + whole[third + 1 :],
        whole[: third + 3],
        whole + b"rubbish",
        whole[:1],
        b"",
    ):
        with pytest.raises(DataError, match=rf"{name} cannot be unpacked"):
            table(write(name, damaged))


def test_zstd_with_the_longest_window_and_under_its_long_suffix():
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    write("d/t.tsv.zstd", packer.compress(b"a\nx\n") + packer.flush())
    assert list(table("d")) == [{"a": ["x"]}]


def test_a_byte_order_mark_may_span_streams():
    data = "a\nx\n".encode("utf-32")
    assert list(table(write("t.tsv.gz", gzip.compress(data[:2]) + gzip.compress(data[2:])))) == [
        {"a": ["x"]}
    ]
