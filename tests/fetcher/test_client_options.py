import pytest

from pipelines.fetcher.clients import options_for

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
    assert options_for(origin, OPTIONS) == {"region": "general", "headers": {"A": "1"}} | changed


def test_nested_options_of_a_file_system_are_passed_on():
    options = {"client_kwargs": {"timeout": 1}}
    assert options_for("webdav://host", options | {"s3://other": {"region": "x"}}) == options
