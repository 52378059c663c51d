import pytest

from pipelines.core.urls import unsigned, without_secrets

SIGNED = [
    "X-Amz-Algorithm=A&X-Amz-Credential=s3cr3t&X-Amz-Date=1&X-Amz-Signature=s3cr3t",
    "X-Goog-Date=1&X-Goog-Signature=s3cr3t",
    "AWSAccessKeyId=s3cr3t&Expires=1&Signature=s3cr3t",
    "Policy=abc&Signature=s3cr3t&Key-Pair-Id=K",
    "sv=2022&sr=b&sp=r&se=2030&spr=https&sig=s3cr3t",
]


@pytest.mark.parametrize("query", SIGNED)
def test_signing_a_url_leaves_its_name_as_it_is(query):
    assert unsigned(f"https://user:s3cr3t@host/a.npy?id=7&{query}") == "https://host/a.npy?id=7"
    assert "s3cr3t" not in without_secrets(f"See https://user:s3cr3t@host/a.npy?{query}, now.")


@pytest.mark.parametrize(
    "name", ["sku", "skip", "token", "st", "policy", "sig", "signature", "key"]
)
def test_urls_that_may_be_of_two_objects_keep_two_names(name):
    first, second = (unsigned(f"http://host/picture?{name}={value}") for value in (1, 2))
    assert first != second
    assert unsigned(first) == first


def test_a_lone_token_is_in_no_name():
    assert "s3cr3t" not in unsigned("http://host/a?api_key=s3cr3t&token=s3cr3t")
    assert unsigned("sftp://user:s3cr3t@host/a") == "sftp://user@host/a"


def test_other_text_is_left_as_it_is():
    text = "mail me@example.org, see http://host/?id=7&page=2 or az://box@account/a: key=value"
    assert without_secrets(text) == text
