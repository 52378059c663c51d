import pytest

from pipelines import ConfigError
from pipelines.workers.cluster.software import installed, require_same_software


def test_other_code_of_ours_is_refused():
    with pytest.raises(ConfigError, match="The Ray node far has other code of batch-pipelines"):
        require_same_software(installed() | {"batch-pipelines": "older"}, "far", set())


def test_another_version_of_a_library_is_told_once(capsys):
    told = set()
    for theirs in ({}, {"pillow": "9.0"}, {"pillow": "9.0"}):
        require_same_software(installed() | theirs, "far", told)
    (line, _) = capsys.readouterr().err.splitlines()
    assert line.startswith(
        f"The Ray node far has pillow 9.0, and this machine {installed()['pillow']}"
    )
