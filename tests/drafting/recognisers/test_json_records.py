import gzip
import json

import pytest

from pipelines.drafting.heads import HEAD_BYTES
from tests.helpers import write
from tests.support.drafts import Drafted, json_lines

ROWS = [{"n": n, "word": f"w{n}"} for n in range(3)]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES),
        ("a.txt", LINES),
        ("a.json.gz", gzip.compress(LINES.encode())),
        ("a.json", json.dumps(ROWS)),
        ("a.json", json.dumps({"version": 1, "data": ROWS})),
        ("a.json", json.dumps({"authors": [{"name": "A"}], "data": ROWS}, indent=2)),
    ],
    ids=range(6),
)
def test_lines_an_array_and_an_array_under_a_key(name, content):
    write(f"d/{name}", content)
    assert Drafted().rows() == ROWS


def test_an_array_that_is_longer_than_the_head():
    rows = [{"text": "a" * (HEAD_BYTES // 4)}] * 6
    assert Drafted(write("a.json", json.dumps({"data": rows}, indent=1))).rows() == rows


def test_keys_that_some_lines_lack_are_filled():
    drafted = Drafted(json_lines("a.jsonl", [{"a": "x"}, {"a": None, "b": "y"}]))
    assert drafted.rows() == [{"a": "x", "b": None}, {"a": None, "b": "y"}]
    assert "missing or null" in drafted.unsure


def test_lists_of_different_lengths_are_padded():
    drafted = Drafted(json_lines("a.jsonl", [{"ids": [1]}, {"ids": [2, 3]}]))
    assert drafted.column("ids") == [[1, 0], [2, 3]]
    assert "padded with 0" in drafted.unsure


def test_the_tokenizer_of_a_chat_is_left_to_the_user():
    drafted = Drafted(json_lines("a.jsonl", [{"talk": [{"from": "human", "value": "Hi"}]}]))
    assert "{chat: {tokenizer: NAME, field: talk, max_length: 512}}" in drafted.unsure


def test_a_file_for_each_sample():
    for row in ROWS:
        write(f"d/{row['n']}.json", json.dumps(row, indent=2))
    assert Drafted().column("json") == ROWS
