import csv
import io
import json
import os
import random
import struct

import numpy as np
import pytest
import torch

import pipelines
from pipelines import ConfigError, DataError
from pipelines.sources.tables import scanner
from pipelines.system import descriptors
from tests.helpers import column, loader_of, write


def test_a_table_that_is_cut_while_it_is_read_is_named():
    write("t.tsv", "a\n" + "word\n" * 100)
    batches = iter(loader_of({"type": "tsv", "path": "t.tsv"}, shuffle=True))
    next(batches)
    os.truncate("t.tsv", 10)
    with pytest.raises(DataError, match=r"t\.tsv has changed"):
        next(batches)


def test_a_header_or_a_row_beyond_its_limit_is_refused():
    write("a.npy", b"\x93NUMPY\2\0" + struct.pack("<I", 2**31) + bytes(100))
    with pytest.raises(DataError, match="max_header_bytes"):
        loader_of({"type": "npy", "path": "a.npy"})
    with pytest.raises(DataError, match="max_header_bytes"):
        loader_of({"type": "npy", "path": write("b.npy", np.arange(3)), "max_header_bytes": 64})
    os.truncate(write("t.tsv", "a\tb\n1\t"), 10**10)
    with pytest.raises(DataError, match="max_row_bytes"):
        loader_of({"type": "tsv", "path": "t.tsv", "max_row_bytes": 2**20})


def rows(path, kind="tsv", **options):
    (batch,) = loader_of({"type": kind, "path": path, **options}, batch_size=10**6)
    columns = [value if isinstance(value, list) else value.tolist() for value in batch.values()]
    return [list(batch), *map(list, zip(*columns, strict=True))]


def rows_of(content, kind="tsv", **options):
    return rows(write(f"t.{kind}", content), kind, **options)


CLEAN = "id\ttext\n007\t한국어\n2\tNA\n3\ta\u2028b\x0cc\n"


EXPECTED = [["id", "text"], ["007", "한국어"], ["2", "NA"], ["3", "a\u2028b\x0cc"]]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip("\n"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n\t\n  \n"),
        CLEAN.replace("\n", "\t\t\n"),
        CLEAN.replace("\n", "\t\n").replace("text\t", "text"),
        CLEAN.replace("\t", ";"),
        CLEAN.replace("\t", ","),
        CLEAN.replace("id\ttext", ' id \t"text"'),
        "\n\n" + CLEAN,
        "Passages of 2024\n\n" + CLEAN,
        "Passages\t\n" + CLEAN,
        "sep=|\r\n" + CLEAN.replace("\t", "|"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    ],
)
def test_files_as_people_save_them_read_as_the_clean_one(content):
    assert rows_of(content) == EXPECTED


def test_other_encodings_are_asked_for_and_then_read():
    content = "id\ttext\n1\tok\n2\t한국어\n".encode("cp949")
    with pytest.raises(DataError, match=r"(?s)t\.tsv, line 3.*source\.encoding"):
        rows_of(content)
    assert rows_of(content, encoding="cp949")[2] == ["2", "한국어"]
    with pytest.raises(DataError, match=r"t\.tsv, line 3: this is not ASCII"):
        rows_of(content, encoding="ascii")
    with pytest.raises(ConfigError, match="unknown"):
        rows_of(content, encoding="korean-ish")


def test_a_shuffled_epoch_has_every_row_once_across_files_of_different_dialects():
    write("d/1.tsv", "id\ttext\n" + "".join(f'{n}\t"t\t""{n}"\n' for n in range(40)))
    write("d/2.tsv", "")
    write("d/3.tsv", "id\ttext\n")
    write("d/10.tsv", "Text\tID\r\n" + "".join(f'"t" {n}\t{n}\r\n' for n in range(40, 70)))
    source = {"type": "tsv", "path": "d", "types": {"id": "int64"}}
    batches = list(loader_of(source, shuffle=True, batch_size=8, with_index=True))
    ids = column(batches, "id")
    assert ids == column(batches, "_index") != sorted(ids) == list(range(70))
    assert column(batches, "text") == [f't\t"{n}' if n < 40 else f'"t" {n}' for n in ids]


def test_files_with_other_columns_are_refused_unless_columns_narrows_them():
    write("d/a.tsv", "id\ttext\n1\tx\n")
    write("d/b.tsv", "id\ttitle\n2\ty\n")
    with pytest.raises(DataError, match=r"b\.tsv has the columns id, title"):
        rows("d")
    assert rows("d", columns=["id"]) == [["id"], ["1"], ["2"]]


def test_columns_are_chosen_typed_and_spelled_as_the_config_has_them():
    content = "ID\tScore\tok\tText\n 1 \t1e2\tyes\ta\n1e3\t-.5\tFALSE\tb\n"
    types = {"id": "int32", "score": "float32", "ok": "bool"}
    source = {"type": "tsv", "path": write("t.tsv", content), "types": types}
    (batch,) = loader_of({**source, "columns": ["score", "ok", "id"]})
    assert {name: value.tolist() for name, value in batch.items()} == {
        "score": [100.0, -0.5],
        "ok": [True, False],
        "id": [1, 1000],
    }
    assert [value.dtype for value in batch.values()] == [torch.float32, torch.bool, torch.int32]


@pytest.mark.parametrize("cell", ["x", "", "1.5", "2024_01", "1,000", "300", "1e999999", "nan"])
def test_an_unreadable_cell_names_its_line_and_column_unless_filled(cell):
    content = f'id\ttext\n1\t"two\nlines"\n\n{cell}\tb\n'
    with pytest.raises(DataError, match=r't\.tsv, line 5, column "id": .* is not an int8'):
        rows_of(content, types={"id": "int8"})
    assert rows_of(content, types={"id": "int8"}, fill={"id": -1})[2][0] == -1


def test_a_semicolon_file_may_have_decimal_commas():
    assert rows_of("a;b\n1,5;x\n1.234,5;y\n", "csv", types={"a": "float64"})[1:] == [
        [1.5, "x"],
        [1234.5, "y"],
    ]


@pytest.mark.parametrize("option", [{"columns": ["txet"]}, {"types": {"txet": "int64"}}])
def test_an_unknown_column_offers_the_nearest(option):
    with pytest.raises(ConfigError, match='Did you mean "text"'):
        rows_of(CLEAN, **option)


@pytest.mark.parametrize(("line", "found"), [("4", "1 field"), ("4\ta\tb", "3 fields")])
def test_a_row_of_another_width_is_named(line, found):
    with pytest.raises(DataError, match=rf"t\.tsv, line 5: {found} where 2 are expected"):
        rows_of(CLEAN + line + "\n5\tx\n")


def test_one_column_of_prose_is_not_split_at_its_commas():
    assert rows_of("text\nyes, sir\nno, madam\n") == [["text"], ["yes, sir"], ["no, madam"]]


def test_repeated_and_missing_names_lose_no_column():
    assert rows_of(",a,a,a_2\n0,1,2,3\n", "csv")[0] == ["column_1", "a", "a_3", "a_2"]


def test_a_header_that_looks_like_data_gets_a_notice(capsys):
    rows_of("Wow!\tवाह!\nHelp!\tबचाओ!\n")
    assert "source.names" in capsys.readouterr().err


def test_a_stray_quote_swallows_no_row():
    assert rows_of('a\tb\n"open\t1\nplain\t2\n')[1:] == [['"open', "1"], ["plain", "2"]]
    with pytest.raises(DataError, match="line 2: a quote is never closed"):
        rows_of('a\tb\n"open\t1\nplain\t2\n', quoting="csv")


def test_a_file_that_reads_two_ways_asks_which():
    content = 'a\tb\n1\t"open\n2\tclose"\n'
    with pytest.raises(DataError, match=r"(?s)line 2.*quoting=csv.*quoting=none"):
        rows_of(content)
    assert rows_of(content, quoting="csv")[1:] == [["1", "open\n2\tclose"]]
    assert rows_of(content, quoting="none")[1:] == [["1", '"open'], ["2", 'close"']]


def test_a_cell_of_many_megabytes_is_read_up_to_the_limit():
    cell = "가\n" * 2_000_000
    content = f'a,b\n1,"{cell}"\n2,x\n'
    assert rows_of(content, "csv")[1:] == [["1", cell], ["2", "x"]]
    with pytest.raises(DataError, match=r"line 2: the row exceeds source\.max_row_bytes"):
        rows_of(content, "csv", max_row_bytes=2**20, quoting="csv")


@pytest.mark.parametrize("seed", range(6))
def test_any_text_reads_as_the_csv_module_does_wherever_chunks_end(seed, monkeypatch):
    rng = random.Random(seed)
    accepted = 0
    for _ in range(60):
        monkeypatch.setattr(scanner, "CHUNK_BYTES", rng.choice([1, 7, 16, 1000]))
        pieces = ["x", "한", " ", ",", '"', '""', "\n", "\r\n"]
        table = [
            ["k" + "".join(rng.choices(pieces, k=rng.randrange(5))) for _ in "ab"] for _ in range(5)
        ]
        out = io.StringIO()
        csv.writer(out, lineterminator=rng.choice(["\n", "\r\n"])).writerows(table)
        text = out.getvalue()
        if rng.random() < 0.5:
            at = rng.choice([at for at, letter in enumerate(text) if letter not in "\n"])
            text = text[:at] + '"' + text[at:]
        try:
            expected = [r for r in csv.reader(io.StringIO(text, newline=""), strict=True) if r]
        except csv.Error:
            expected = [[]]
        options = {"names": ["a", "b"], "quoting": "csv", "delimiter": ","}
        if all(len(row) == 2 for row in expected):
            assert rows_of(text, "csv", **options)[1:] == expected
            accepted += 1
        else:
            with pytest.raises(DataError):
                rows_of(text, "csv", **options)
    assert 20 < accepted < 60


def test_reading_in_order_takes_few_large_reads(monkeypatch):
    write("t.tsv", "a\tb\n" + "".join(f"{n}\t{'x' * 500}\n" for n in range(20_000)))
    loader = loader_of({"type": "tsv", "path": "t.tsv"})
    reads, pread = [], descriptors.read_at
    monkeypatch.setattr(
        descriptors, "read_at", lambda *arguments: reads.append(1) or pread(*arguments)
    )
    assert column(loader, "a") == list(map(str, range(20_000)))
    assert 0 < len(reads) < 6


def test_the_preset_shuffles_its_sample_passages():
    ids = [int(cell) for cell in column(pipelines.load("dataset=wiki_passages"), "id")]
    assert ids != sorted(ids) == list(range(1, 5001))


def by_csv(path, **options):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter="\t", **options))


def test_public_passages_have_csv_quoting(public):
    path = public / "passages/passages.tsv"
    assert rows(path) == by_csv(path)
    assert len(by_csv(path)) == 7
    path = public / "passages/triples.tsv"
    assert rows(path, names=["query", "good", "bad"])[1:] == by_csv(path)


def test_public_sentences_have_literal_quotes(public):
    path = public / "en_hi/hin.txt"
    sentences = rows(path, names=["en", "hi", "credit"])[1:]
    assert sentences == by_csv(path, quoting=csv.QUOTE_NONE)
    assert len(sentences) == 2915
    path = public / "stray_quotes/sts-dev.tsv"
    assert rows(path) == by_csv(path, quoting=csv.QUOTE_NONE)


def test_public_csv_files_equal_their_json(public):
    paths = list((public / "csv_spectrum/csvs").glob("*.csv"))
    assert len(paths) > 10
    for path in paths:
        header, *found = rows(path, "csv")
        expected = json.loads((path.parent.parent / "json" / f"{path.stem}.json").read_bytes())
        assert [dict(zip(header, row, strict=True)) for row in found] == expected


def test_bad_bytes_that_the_scan_lets_through_are_named_when_read():
    with pytest.raises(DataError, match=r"t\.tsv, line 3: this is not UTF-8"):
        rows_of(b"id\ttext\n1\tok\n2\t\xa9 caf\xc9\n")


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        ("int64", str(2**63)),
        ("uint64", "-1"),
        ("uint8", "256"),
        ("float16", "65520"),
        ("float32", "1e39"),
        ("float64", "-1e999"),
    ],
)
def test_a_number_beyond_its_type_is_refused(kind, cell):
    with pytest.raises(DataError, match=rf'line 3, column "a": "{cell}" is not an? {kind}'):
        rows_of(f"a\n1\n{cell}\n", types={"a": kind})


def test_large_whole_numbers_and_written_infinities_are_kept():
    found = rows_of(
        f"a\tb\n{2**64 - 1}\t-inf\n{2**53 + 1}.0\t1\n", types={"a": "uint64", "b": "float"}
    )
    assert found[1:] == [[2**64 - 1, -np.inf], [2**53 + 1, 1]]


def test_a_very_wide_table_with_one_name_and_empty_columns():
    """Anything but linear time would take hours."""
    width = 30_000
    write("t.csv", "c," * width + "," * width + "\n" + "1," * width + "," * width + "\n")
    source = loader_of({"type": "csv", "path": "t.csv"}).source
    assert list(source.read(np.arange(1))) == ["c", *(f"c_{n}" for n in range(2, width + 1))]
