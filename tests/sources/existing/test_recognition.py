import pytest

import pipelines
from pipelines import ConfigError, DataError
from tests.helpers import write
from tests.support.datasets import Made


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("data.tsv", "str is not a source"),
        (7, "int is not a source"),
        (Made, "Made is not a source"),
        ({"x": [1, 2], "y": [1]}, "x: 2, y: 1"),
        ({"type": "tsv"}, r"build\(config\)"),
    ],
)
def test_what_is_no_source_is_refused(source, message):
    with pytest.raises(ConfigError, match=message):
        pipelines.build(source=source)


@pytest.mark.parametrize(("kind", "text"), [("csv", "a,b\n"), ("jsonl", "\n")])
def test_an_empty_source_of_ours_is_not_called_by_its_class(kind, text):
    with pytest.raises(DataError, match=r"^The source is empty"):
        pipelines.build({"source": {"type": kind, "path": write(f"a.{kind}", text)}})
