import pytest

from pipelines import ConfigError, register
from tests.helpers import Arrays

pytestmark = pytest.mark.usefixtures("own_registry")


def test_a_name_is_given_out_once_but_a_cell_may_run_again():
    for _ in range(2):
        register.source("mine")(Arrays)
    with pytest.raises(ConfigError, match='"tsv" is registered twice'):
        register.source("tsv")(Arrays)
