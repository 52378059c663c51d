import pytest

from tests.helpers import write
from tests.support.drafts import Drafted
from tests.support.servers import web_server


@pytest.fixture
def site(tmp_path, tmp_path_factory, cache):
    write("d/train.csv", "id,text\n" + "1,a\n" * 3)
    write("d/test.csv", "id,text\n2,b\n")
    with web_server(tmp_path, tmp_path_factory.mktemp("web"), ranges=False) as port:
        yield f"127.0.0.1:{port}"


def test_a_folder_on_a_server_and_the_secrets_on_the_way_to_it(site, monkeypatch):
    header = "storage.options.headers={Authorization: hunter2}"
    drafted = Drafted(f"http://{site}/d/", header, "storage.cache_gb=1")
    assert "hunter2" not in drafted.text
    assert drafted.config["storage"]["cache_gb"] == 1
    monkeypatch.setenv("STORAGE_AUTHORIZATION", "hunter2")
    assert drafted.outline() == ("id text", {"train": 3, "test": 1})

    for url in (f"http://me:hunter2@{site}/d", f"http://{site}/d/train.csv?token=hunter2"):
        drafted = Drafted(url)
        assert "hunter2" not in drafted.text
        monkeypatch.setenv("DATA_URL", url)
        assert drafted.column("text") == ["a"] * 3
