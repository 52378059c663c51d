import pytest

import pipelines
from tests.helpers import column, write


@pytest.mark.parametrize("member", ["signature", "fingerprint"])
def test_the_cache_step_notices_a_change_in_a_decoders_own_data(member, own_registry, cache):
    plugin = f"""
from pathlib import Path
from pipelines import register

@register.decoder("with_table")
class WithTable:
    def __call__(self, content):
        return content.read().decode() + Path("table").read_text()

    def {member}(self):
        return Path("table").read_text()
"""
    config = {
        "plugins": [write("with_table.py", plugin)],
        "source": {"type": "files", "fields": {"word": write("a.txt", "word ")}},
        "decode": {"word": {"type": "with_table"}},
        "transforms": {"cache": {}},
        "loader": {"workers": 0},
    }
    for table in ("old", "new"):
        write("table", table)
        with pipelines.build(config) as loader:
            assert column(loader, "word") == [f"word {table}"]
