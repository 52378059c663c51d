import gzip

import pytest

from tests.helpers import loader_of, write


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ("part-1.jsonl.gz", "may hold the same samples"),
        ("part-1.json", "may hold the same samples"),
        ("part-2.jsonl.tmp", "passes over"),
        ("part-2.json", None),
        ("part-1.idx", None),
        ("README.md", None),
    ],
)
def test_a_doubtful_choice_of_files_is_told_until_a_glob_settles_it(other, words, capsys):
    line = b'{"a": 1}\n'
    write("d/part-1.jsonl", line)
    write(f"d/{other}", gzip.compress(line) if other.endswith("gz") else line)
    loader_of({"type": "jsonl", "path": "d"})
    said = capsys.readouterr().err
    assert words in said if words else not said
    loader_of({"type": "jsonl", "path": "d/*.jsonl"})
    assert not capsys.readouterr().err
