import tracemalloc

import numpy as np
import pytest

from pipelines import ConfigError, DataError
from pipelines.decode_step import key_index
from tests.helpers import Arrays, column, write
from tests.support.decoding import decoded, manifest


def passages(rows, **options):
    text = "id\ttext\n" + "".join(f"{key}\t{value}\n" for key, value in rows)
    source = {"type": "tsv", "path": write("passages.tsv", text)}
    return {"type": "lookup", "source": source, "key": "id", "column": "text", **options}


def looked_up(values, section, **options):
    return column(decoded(Arrays(key=values), {"key": section}, **options), "key")


ROWS = [(number, f"passage {number}") for number in range(50, 0, -1)]


def test_a_key_gives_its_row_and_a_list_gives_a_list():
    section = passages(ROWS)
    assert looked_up([7, "8", 9.0, np.int64(7)], section) == [f"passage {n}" for n in (7, 8, 9, 7)]
    assert looked_up([[2, 1], [], [[3]]], section) == [
        ["passage 2", "passage 1"],
        [],
        [["passage 3"]],
    ]


def test_lists_of_text_stay_lists_where_all_are_empty():
    (batch,) = decoded(Arrays(key=[[], []]), {"key": passages(ROWS)})
    assert batch["key"] == [[], []]


def test_keys_that_share_a_hash_are_told_apart(monkeypatch):
    monkeypatch.setattr(key_index, "xxh3_64_intdigest", len)
    assert looked_up([11, 3, 12], passages(ROWS)) == ["passage 11", "passage 3", "passage 12"]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("07", r'Sample 1: no row of .*passages.tsv has the "id" "07"'),
        (None, "not null"),
        ({"id": 1}, "from: FIELD.KEY"),
        (5, r'line 47 and .*line 52 both have the "id" "5", and differ in "text"'),
    ],
)
def test_a_key_without_one_row_is_a_bad_sample(key, message):
    section = passages([*ROWS, (5, "another"), (6, "passage 6")])
    with pytest.raises(DataError, match=message):
        looked_up([6, key], section)
    assert looked_up([6, key], section, on_error="skip", max_bad_share=1) == ["passage 6"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": "pid"}, 'decode.key.key: its source has no field "pid". Did you mean "id"'),
        ({"column": "title"}, "decode.key.column: its source has no field"),
        ({"source": {"type": "tsv", "path": "gone.tsv"}}, r"Set decode\.key\.source\.path to"),
    ],
)
def test_a_faulty_option_is_named_by_its_whole_key(options, message):
    with pytest.raises(ConfigError, match=message):
        looked_up([1], passages(ROWS, **options))


def test_the_index_is_built_once_and_again_when_the_rows_change(capsys):
    section = passages(ROWS)
    for builds, split in ((True, "train"), (False, "train"), (False, "test")):
        assert looked_up([1], section, split=split, progress=True) == ["passage 1"]
        assert ("Indexing keys" in capsys.readouterr().err) == builds
    assert looked_up([1], passages([(1, "new"), *ROWS[:-1]])) == ["new"]


def test_a_bad_row_stops_the_index_unless_bad_samples_are_skipped(capsys):
    source = {"type": "jsonl", "path": write("p.jsonl", '{"id": 1, "text": "a"}\n{"id\n')}
    section = passages([], source=source)
    with pytest.raises(DataError, match=r"p\.jsonl, line 2"):
        looked_up([1], section)
    assert looked_up([1], section, on_error="skip") == ["a"]
    assert "lookup cannot read 1 row" in capsys.readouterr().err


def test_memory_does_not_grow_with_the_text(monkeypatch):
    monkeypatch.setattr(key_index, "_ROWS_AT_A_TIME", 64)
    section = passages([(number, "x" * 20_000) for number in range(2000)])
    len(decoded(section["source"], None))  # the table's own index
    tracemalloc.start()
    try:
        assert looked_up([1999], section) == ["x" * 20_000]
        assert tracemalloc.get_traced_memory()[1] < 10e6  # of 40e6 in the file
    finally:
        tracemalloc.stop()


def test_a_path_starts_at_the_folder_of_the_row_that_was_looked_up():
    write("1.txt", "wrong")
    write("shop/1.txt", "right")
    items = {"type": "csv", "path": write("shop/items.csv", "id,text\n7,1.txt\n")}
    decode = {"key": passages([], source=items), "text": {"from": "key"}}
    assert column(decoded(manifest("q.jsonl", [{"key": 7}]), decode), "text") == ["right"]


def test_messages_about_its_source_name_that_sources_options(capsys):
    source = {"type": "tsv", "path": write("bare.tsv", "1\ta\n2\tb\n")}
    with pytest.raises(ConfigError):
        looked_up([1], passages([], source=source))
    assert "pass decode.key.source.names=" in capsys.readouterr().err
    source = {"type": "tsv", "path": write("torn.tsv", "id\ttext\n1\ta\n2\tb\n3\tc\td\n")}
    with pytest.raises(DataError, match=r"torn\.tsv") as caught:
        looked_up([1], passages([], source=source))
    assert " source." not in str(caught.value)


@pytest.mark.parametrize(
    ("where", "is_told"), [("key != 'x'", True), ("key != null and len(key) > 1", False)]
)
def test_a_filter_on_a_key_that_is_replaced_is_told(where, is_told, capsys):
    assert looked_up(["7"], passages(ROWS), subset={"where": where}) == ["passage 7"]
    assert ("as the source has it" in capsys.readouterr().err) == is_told


def test_a_filter_drops_the_samples_that_have_no_key():
    decode = {"first": passages(ROWS, **{"from": "keys.0"})}
    select, subset = {"select": {"fields": "first"}}, {"where": "len(keys) > 0"}
    loader = decoded(Arrays(keys=[[], [3]]), decode, select, subset=subset)
    assert column(loader, "first") == ["passage 3"]
