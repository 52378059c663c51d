import pytest

from pipelines import ConfigError, register
from pipelines.components.registry import SOURCES
from tests.helpers import Arrays, numbers

pytestmark = pytest.mark.usefixtures("own_registry")


def test_a_name_is_given_out_once_but_a_cell_may_run_again():
    for _ in range(2):
        register.source("mine")(Arrays)
    with pytest.raises(ConfigError, match='"tsv" is registered twice'):
        register.source("tsv")(Arrays)


def test_a_users_component_wins_over_one_that_was_added_since_the_first_release():
    ours = SOURCES.factories["files"]
    register.source("files")(Arrays)
    register.source("files")(ours)  # as when ours is imported last
    assert SOURCES.factories["files"] is Arrays
    with pytest.raises(ConfigError, match='"files" is registered twice'):
        register.source("files")(numbers)
