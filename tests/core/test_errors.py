import traceback

import pytest

from pipelines import DataError
from tests.helpers import loader_of, write


def test_control_codes_in_data_and_names_do_not_reach_a_traceback():
    source = {
        "type": "tsv",
        "path": write("\x1b[2J.tsv", "a\n\x1b]0;x\x07\n"),
        "types": {"a": "int"},
    }
    with pytest.raises(DataError) as raised:
        list(loader_of(source))
    shown = "".join(traceback.format_exception(raised.value))
    assert r"\x1b[2J.tsv, line 2" in shown
    assert not {"\x1b", "\x07"} & set(shown)
