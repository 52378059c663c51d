import pytest

from pipelines import ConfigError, DataError
from tests.helpers import Arrays, column
from tests.support.decoding import decoded


def value_of(data, kind="text", **options):
    return column(decoded(Arrays(it=[data]), {"it": {"type": kind, **options}}), "it")[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_text_is_the_whole_file_in_any_marked_encoding(encoding):
    assert value_of(" naïve\r\n".encode(encoding)) == " naïve\r\n"
    assert value_of(" naïve\r\n".encode(encoding), strip=True) == "naïve"
    assert value_of('{"a": "ï"}'.encode(encoding), "json") == {"a": "ï"}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_another_encoding_must_be_named(encoding):
    with pytest.raises(DataError, match="option `encoding`"):
        value_of("café".encode(encoding))
    assert value_of("café".encode(encoding), encoding=encoding) == "café"
    with pytest.raises(ConfigError, match=r"decode\.it\.encoding is"):
        value_of(b"", encoding="hex")


def test_json_may_stand_in_the_field_itself():
    assert value_of("[1, 2]", "json", inline=True) == [1, 2]
    with pytest.raises(DataError, match=r"Sample 0: .* is no JSON"):
        value_of("[1, 2", "json", inline=True)
