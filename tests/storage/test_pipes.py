import json

import pytest

from pipelines import DataError
from tests.helpers import ROOT, cli, column, succeeded, torchrun
from tests.support.streams import ROWS, piped


def test_json_lines_in_a_pipe():
    lines = "".join(json.dumps({"n": n}) + "\n" for n in range(50)) + "\n{oops\n"
    assert column(piped("jsonl", lines, loader={"on_error": "skip"}), "n") == list(range(50))
    with pytest.raises(DataError, match="pipe, line 52: this is not JSON"):
        piped("jsonl", lines)


def test_standard_input_on_the_command_line():
    result = cli(
        "source=tsv",
        "source.path=-",
        "loader.workers=4",
        "loader.mode=process",
        input="id\ttext\n" + ROWS,
    )
    assert "100 in 1 epoch" in succeeded(result)
    assert "4 batches [" in result.stderr


def test_ranks_that_share_standard_input_are_refused():
    result = torchrun(ROOT / "run.py", "source=jsonl", "source.path=-", input='{"n": 1}\n' * 99)
    assert result.returncode != 0
    assert "share standard input" in result.stderr
