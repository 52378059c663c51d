"""The parsers that we wrote give what an oracle gives, or refuse. They never give less.

Each case is an intact file, which must be read, and a mutated one. See `seeds` for long runs.
"""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import os
import random
import re
import tarfile
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from backports import zstd

from pipelines import ConfigError, Context, DataError
from pipelines.components.discovery import import_plugins
from pipelines.components.registry import SOURCES
from pipelines.core.columns import to_samples
from pipelines.sources.tables import scanner
from pipelines.storage import text as text_module
from tests.helpers import write
from tests.support.seeds import seeds

pytestmark = pytest.mark.filterwarnings("ignore")

TIMES = itertools.count(10**9)  # cases follow each other faster than some clocks tick
PACKERS = {
    "gz": partial(gzip.compress, mtime=0),
    "bz2": partial(bz2.compress, compresslevel=1),
    "xz": partial(lzma.compress, preset=0),
    "zst": partial(zstd.compress, options={zstd.CompressionParameter.checksum_flag: 1}),
}


@pytest.fixture(autouse=True)
def formats():
    import_plugins([])


def mutated(rng, data, likely=b"\0\xff", within=None):
    """With a byte or a run of them changed, added or lost. `likely` are bytes that mean much."""
    at = rng.randrange(min(len(data), within or len(data)) + 1)
    run = rng.choice([1, 1, 1, 2, 8, 512, 4096])
    byte = bytes([rng.choice(likely)])
    flipped = bytes(each ^ 1 << rng.randrange(8) for each in data[at : at + 1])
    return rng.choice(
        [
            data[:at],
            data[:at] + flipped + data[at + 1 :],
            data[:at] + byte + data[at + 1 :],
            data[:at] + byte + data[at:],
            data[:at] + data[at + run :],
            data[:at] + bytes(len(data[at : at + run])) + data[at + run :],
            data + rng.randbytes(run),
        ]
    )


def samples(kind, name, data, piece=None, **options):
    """None if it is refused. With `piece`, it comes through a pipe, so many bytes at a time."""
    Path(name).unlink(missing_ok=True)
    writer = threading.Thread(target=pour, args=(name, data, piece), daemon=True)
    if piece:
        os.mkfifo(name)
        writer.start()
    else:
        os.utime(write(name, data), (0, next(TIMES)))
    try:
        source = SOURCES.factories[kind](Context("train", Path("cache"), False), name, **options)
        if not piece:
            return to_samples(source.read(np.arange(len(source))), len(source)) if source else []
        found = list(source)
        return None if any(isinstance(each, DataError) for each in found) else found
    except (ConfigError, DataError):
        return None
    finally:
        if piece:
            writer.join()


def pour(name, data, piece):
    with suppress(BrokenPipeError), open(name, "wb", 0) as pipe:
        for at in range(0, len(data), piece):
            pipe.write(data[at : at + piece])


def random_array(rng):
    kinds = ["<i4", ">u2", "?", "<f2", ">c16", "<U2", "S3", "<M8[s]", [("a", "<i2"), ("é", ">f4")]]
    shape = [rng.randint(1, 4) for _ in range(rng.randint(1, 3))]
    return (
        np.arange(np.prod(shape)).reshape(shape, order=rng.choice("CF")).astype(rng.choice(kinds))
    )


def assert_equal_arrays(found, name, expected):
    for member in expected.dtype.names or [name]:
        part = expected[member] if expected.dtype.names else expected
        rows = [np.asarray(sample[member], part.dtype) for sample in found]
        assert [(row.shape, row.tobytes()) for row in rows] == [
            (part.shape[1:], part[at : at + 1].tobytes()) for at in range(len(part))
        ]


def test_npy_files_read_as_numpy_reads_them():
    for seed in seeds(40):
        rng, out = random.Random(seed), io.BytesIO()
        array = random_array(rng)
        np.lib.format.write_array(out, array, version=rng.choice([(1, 0), (2, 0), (3, 0)]))
        data = out.getvalue()
        assert_equal_arrays(samples("npy", "a.npy", data), "data", array)
        np.save(out, random_array(rng))
        assert samples("npy", "a.npy", out.getvalue()) is None
        data = mutated(rng, data, b"0129 ,'()[]-LfOVU<\0\xff", within=100)
        if (found := samples("npy", "a.npy", data)) is not None:
            assert_equal_arrays(found, "data", np.load(io.BytesIO(data)))


def test_npz_files_give_the_arrays_that_were_saved():
    for seed in seeds(25):
        rng, out = random.Random(seed), io.BytesIO()
        arrays = {name: np.arange(6).reshape(3, 2) * rng.randrange(99) for name in "xy"}
        rng.choice([np.savez, np.savez_compressed])(out, **arrays)
        data = out.getvalue()
        assert samples("npy", "a.npz", data + data) is None
        for case in (data, mutated(rng, data)):
            found = samples("npy", "a.npz", case)
            if found is not None or case is data:
                for name, array in arrays.items():
                    assert_equal_arrays(found, name, array)


def test_compressed_text_gives_every_line_of_every_stream(monkeypatch):
    for seed in seeds(40):
        rng = random.Random(seed)
        monkeypatch.setattr(text_module, "INPUT_BYTES", rng.choice([1, 7, 1000]))
        lines = [f"line {number}" * rng.randint(1, 30) for number in range(rng.randint(1, 40))]
        text = "".join(f"{line}\n" for line in lines).encode()
        cuts = [0, *sorted(rng.choices(range(len(text)), k=rng.randrange(4))), len(text)]
        suffix, piece = rng.choice(list(PACKERS)), rng.choice([None, None, 3, 4096])
        streams = [PACKERS[suffix](text[start:stop]) for start, stop in itertools.pairwise(cuts)]
        gaps = {"xz": bytes(4), "zst": b"\x50\x2a\x4d\x18\3\0\0\0abc"}
        gap = gaps.get(suffix, b"") * rng.randrange(2)
        data, expected = gap.join(streams), [{"text": line} for line in lines]
        assert samples("text", f"a.txt.{suffix}", data, piece) == expected
        damaged = mutated(rng, data)
        # Without its first bytes it is other text, and without whole streams another archive.
        has_lost_streams = is_whole(damaged, streams, gap)
        if damaged[:10] == data[:10] and not has_lost_streams:
            assert samples("text", f"a.txt.{suffix}", damaged, piece) in (None, expected)


def is_whole(data, streams, gap):
    for part in filter(None, (*streams, gap)):
        data = data.replace(part, b"")
    return not data.strip(b"\0")


def lines_of(data):
    text = data.decode("utf-8-sig")
    lines = text.split("\n" if "\n" in text or "\r" not in text else "\r")
    return [{"text": line.rstrip("\r")} for line in (lines if lines[-1] else lines[:-1])]


def test_lines_are_those_of_the_text():
    pieces = ["a", "bc", "한", " ", "\t", "\u2028", "\x0c", "\n", "\n", "\r\n", "\r", "\r\r\n"]
    for seed in seeds(40):
        rng = random.Random(seed)
        data = "".join(rng.choices(rng.sample(pieces, 6), k=rng.randrange(40))).encode()
        data, piece = rng.choice([b"", b"\xef\xbb\xbf"]) + data, rng.choice([None, None, 1, 5])
        assert samples("text", "a.txt", data, piece) == lines_of(data)
        data = mutated(rng, data, b"\0\xff\r\n\xed")
        found = samples("text", "a.txt", data, piece)
        assert found is None or data[:2] in (b"\xff\xfe", b"\xfe\xff") or found == lines_of(data)


def rows_of(data, delimiter, quoting):
    """By the csv module, for which a carriage return would end a line wherever it stands."""
    text = re.sub(r"\r(?!\r*(\n|\Z))", "\ue000", data.decode("utf-8-sig"))
    lines = io.StringIO(text, newline="\n")
    with suppress(csv.Error):
        rows = csv.reader(lines, delimiter=delimiter, quoting=quoting, strict=True)
        return without_blank([cell.replace("\ue000", "\r") for cell in row] for row in rows)


def without_blank(rows):
    rows = ([*row] for row in rows if "".join(row).strip(" \t\r\x1a"))
    return [row[:2] if not any(row[2:]) else row for row in rows]


def test_tables_read_as_the_csv_module_reads_them(monkeypatch):
    for seed in seeds(50):
        rng, out = random.Random(seed), io.StringIO()
        monkeypatch.setattr(scanner, "CHUNK_BYTES", rng.choice([1, 7, 16, 1000]))
        kind, delimiter = rng.choice([("csv", ","), ("tsv", "\t")])
        pieces = ["x", "한", " ", delimiter, '"', '""', "\n", "\r\n"]
        cells = ("k" + "".join(rng.choices(pieces, k=rng.randrange(4))) for _ in range(99))
        table = [[next(cells), next(cells)] for _ in range(rng.randint(1, 8))]
        ending, piece = rng.choice(["\n", "\r\n"]), rng.choice([None, None, 1, 9])
        csv.writer(out, delimiter=delimiter, lineterminator=ending).writerows([["a", "b"], *table])
        data = out.getvalue().encode()
        read = partial(samples, kind, "a.txt", piece=piece, delimiter=delimiter, first_line=1)
        assert read(data, quoting="csv") == [{"a": a, "b": b} for a, b in table]

        header = len(ending) + 3
        damaged = data[:header] + mutated(rng, data[header:], b'"\r\n,\t\0\xff')
        readings = {"csv": [csv.QUOTE_MINIMAL], "none": [csv.QUOTE_NONE]}
        quoting = rng.choice(["csv", "none", "auto"])
        if (found := read(damaged, quoting=quoting)) is not None:
            ways = readings.get(quoting, [csv.QUOTE_MINIMAL, csv.QUOTE_NONE])
            rows = [["a", "b"], *without_blank(sample.values() for sample in found)]
            assert rows in [rows_of(damaged, delimiter, way) for way in ways]
        samples(kind, "a.txt", mutated(rng, data, b'"\r\n,;\t\0\xff'), piece)  # all is detected


def random_shard(rng, keys):
    out, form = io.BytesIO(), rng.choice([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
    with tarfile.open(fileobj=out, mode="w", format=form) as archive:
        for key in keys:
            member = tarfile.TarInfo(f"{key}.bin")
            member.size = rng.choice([1, 1, 512, 700])
            archive.addfile(member, io.BytesIO(b"x" * member.size))
        end = archive.offset
    return rng.choice([out.getvalue(), out.getvalue()[: end + 1024]])


def members_of(data):
    """Nothing protects a long name, so it may have lost its extension."""
    with tarfile.open(fileobj=io.BytesIO(data), ignore_zeros=True) as archive:
        named = [(each.name.partition("."), archive.extractfile(each).read()) for each in archive]
    return [{"__key__": key, extension: contents} for (key, _, extension), contents in named]


def test_tar_shards_give_all_the_members_that_tarfile_finds():
    for seed in seeds(40):
        rng = random.Random(seed)
        keys = [f"{number}" + "k" * rng.choice([0, 0, 0, 120]) for number in range(30)]
        cut = rng.randrange(1, 30)
        shards = [random_shard(rng, keys[:cut]), random_shard(rng, keys[cut:])][: rng.randint(1, 2)]
        data = b"".join(shards)
        expected = members_of(data)
        assert samples("tar", "a.tar", data) == expected
        damaged = mutated(rng, data)
        if (found := samples("tar", "a.tar", damaged)) is not None:
            members = members_of(damaged)
            assert found == [member for member in members if "bin" in member]
            # Zeros in the very place of an archive's end, or a cut there, leave a valid file.
            is_cut_at_an_end = data.startswith(damaged) and damaged.endswith(bytes(512))
            is_zeroed = len(damaged) == len(data) and damaged.count(0) > data.count(0) + 20
            has_lost_a_page = is_zeroed or len(data) - len(damaged) in (512, 4096)
            assert len(members) == len(expected) or is_cut_at_an_end or has_lost_a_page
