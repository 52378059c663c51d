import pytest

import pipelines
from pipelines import ConfigError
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
