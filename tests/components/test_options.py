import pytest

import pipelines
from pipelines import ConfigError, Context
from pipelines.components.options import Positive, instantiate
from tests.helpers import write
from tests.support.plugins import SQUARES

pytestmark = pytest.mark.usefixtures("own_registry")


def test_a_plugins_options_are_checked_by_annotation():
    arguments = [f"plugins={write('p.py', SQUARES)}", "source=squares"]
    with pytest.raises(ConfigError, match=r"source\.size is 'big'"):
        pipelines.load(*arguments, "source.size=big")
    with pytest.raises(ConfigError, match='Did you mean "size"'):
        pipelines.load(*arguments, "source.sise=1")


def spelled_out(context: "Context", size: "Positive", other: "NotImported" = None):  # noqa: F821
    return context, size, other


def test_annotations_in_quotes_are_resolved_one_by_one():
    assert instantiate(spelled_out, {"size": "3", "other": "x"}, "source", "run") == ("run", 3, "x")
    with pytest.raises(ConfigError, match=r"source\.size is 0, but it should be greater than 0"):
        instantiate(spelled_out, {"size": 0}, "source")


def test_an_annotation_that_is_no_type_allows_any_value():
    def pair(k: "(int, float)" = 1):
        return k

    assert instantiate(pair, {"k": 2.5}, "source") == 2.5


def test_a_name_in_quotes_within_an_annotation_need_not_be_known():
    def make(parts: list["Unknown"], sizes: list["int"]):  # noqa: F821
        return parts, sizes

    assert instantiate(make, {"parts": ["a"], "sizes": ["007"]}, "own") == (["a"], [7])
