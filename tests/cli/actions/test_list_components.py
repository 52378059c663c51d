import pytest

from tests.helpers import cli, write
from tests.support.plugins import SQUARES

pytestmark = pytest.mark.usefixtures("own_registry")


def test_the_list_shows_options_defaults_origins_and_failures():
    write("mine/squares.py", SQUARES)
    write("mine/broken.py", "import no_such_module")
    write("mine/clash.py", SQUARES.replace('"squares"', '"jsonl"'))
    result = cli("action=list", "plugins=[mine]")
    assert result.returncode == 2
    for part in (
        "mine/squares.py)\n      size=100",
        "parquet  (plugins/parquet)",
        "pad  (built in)",
        "path=REQUIRED",
    ):
        assert part in result.stdout
    assert "broken.py failed to import: ModuleNotFoundError" in result.stderr
    assert '"jsonl" is registered twice' in result.stderr
