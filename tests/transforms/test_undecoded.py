import re

import pytest
import yaml

from pipelines import ConfigError
from tests.helpers import noise, write
from tests.support.decoding import decoded, encoded
from tests.support.loaders import through

PNG = encoded(noise(8, 8))


@pytest.mark.parametrize("field", ["image", "img"])
@pytest.mark.parametrize("value", [PNG, {"bytes": PNG, "path": "a.png"}, "a.png"], ids=type)
def test_the_error_shows_the_section_that_works(field, value):
    write("a.png", PNG)
    rows = [{field: value, "label": 1}]
    for steps in (
        {"scale": {"size": 4}},
        {"scale": {"size": 4, "fields": field}},
        {"normalize": {}},
        {"to_tensor": {}},
    ):
        with pytest.raises(ConfigError, match=f'"{field}" holds .*, not pixels') as caught:
            list(decoded(rows, None, steps))
    section = yaml.safe_load(re.search("decode: .*", str(caught.value))[0])
    (batch,) = decoded(rows, section["decode"], steps)
    assert batch[field].shape == (1, 3, 8, 8)


def test_beside_a_picture_only_a_field_with_a_picture_s_name_is_told_of(capsys):
    through({"to_tensor": {}}, image=[noise(8, 8)], jpg=[PNG], blob=[b"abc"])
    through({"to_tensor": {"fields": "image"}}, image=[noise(8, 8)], road_mask=[PNG])
    assert not capsys.readouterr().err
    through({"to_tensor": {}}, image=[noise(8, 8)], road_mask=[PNG])
    assert "decode: {road_mask: {type: mask}}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("path", "decoder"), [("a.avif", "image"), ("a.ppm", "image"), ("a.m4v", "video")]
)
def test_a_path_of_any_kind_that_is_read_gets_the_advice(path, decoder):
    with pytest.raises(ConfigError, match=f"type: {decoder}"):
        list(decoded([{"file": path}], None, {"scale": {"size": 4}}))
