import pytest

from pipelines import ConfigError
from pipelines.fetcher.client_options import ClientOptions
from pipelines.storage.settings import StorageSettings

OPTIONS = {
    "region": "general",
    "headers": {"A": "1"},
    "s3": {"region": "scheme", "profile": "ours"},
    "sftp": {"port": 2},
    "s3://public": {"region": "bucket"},
    "https://Data.example.com/": {"headers": {"B": "2"}},
}


@pytest.mark.parametrize(
    ("origin", "changed"),
    [
        ("gs://public", {}),
        ("s3://other", {"region": "scheme", "profile": "ours"}),
        ("s3://public", {"region": "bucket", "profile": "ours"}),
        ("sftp://host", {"port": 2}),
        ("https://user:word@data.example.com", {"headers": {"B": "2"}}),
        ("http://data.example.com", {}),
        ("https://data.example.com.example.org", {}),
    ],
)
def test_the_narrowest_value_of_an_option_wins(origin, changed):
    assert (
        ClientOptions(OPTIONS).of(origin) == {"region": "general", "headers": {"A": "1"}} | changed
    )


def test_nested_options_of_a_file_system_are_passed_on():
    options = {"client_kwargs": {"timeout": 1}}
    assert ClientOptions(options | {"s3://other": {"region": "x"}}).of("webdav://host") == options
    assert ClientOptions(options).remark("webdav://host") == ""


def test_a_token_for_the_hub_is_no_option_of_a_bucket():
    options = ClientOptions({"hf": {"token": "x"}})
    assert (options.of("hf://datasets"), options.of("s3://bucket")) == ({"token": "x"}, {})


def test_a_token_loses_the_line_break_of_its_file():
    options = ClientOptions({"http://host": {"headers": {"A": "Bearer x\r\n", "B": 7, "C": None}}})
    assert options.of("http://host") == {"headers": {"A": "Bearer x", "B": "7"}}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"headers": {"A": "s3cr3t\nB: 1"}}, "The header A of storage.options has a line break"),
        ({"https": {"headers": {"A": "s3cr3t\u2019"}}}, "of https in storage.options has a line"),
        ({"headers": "A: s3cr3t"}, "should map names to values"),
        ({"headers": {"A: s3cr3t": None}}, "should map names to values"),
        ({"http://host": {"header": {"A": "s3cr3t"}}}, 'Did you mean "headers"'),
        ({"http": "//host:{headers:{A:s3cr3t}}"}, "put a URL that is a key in quotes"),
        ({"https://me:s3cr3t@host/data": {}}, "Write https://host.$"),
    ],
)
def test_wrong_options_are_refused_without_their_values(options, message):
    with pytest.raises(ConfigError, match=message) as caught:
        StorageSettings(options=options)
    assert "s3cr3t" not in str(caught.value)


@pytest.mark.parametrize("key", ["host:80", "host", "https://host", "htp://host"])
def test_a_refusal_names_the_sections_that_went_unused(key):
    options = ClientOptions({key: {"headers": {"A": "1"}}})
    assert options.remark("http://host").endswith(f"nothing under http://host, only under {key}.")
