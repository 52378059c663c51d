"""Stores that fail, and configs that are wrong."""

import itertools
import json
import pickle
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import pipelines
from pipelines import ConfigError, DataError
from pipelines.decode_step import key_index
from pipelines.diagnostics.checking import DataCheck
from tests.contract.stores.test_requests import numbers_in, upload_rows
from tests.helpers import cli, column, free_port, noise, python, write
from tests.support.proxy import Proxy, refusal
from tests.support.servers import KEYS, web_server
from tests.support.stores import remote

FAULTS = {
    "503": refusal(503, "SlowDown"),
    "429": refusal(429, headers="Retry-After: 1\r\n"),
    "500": refusal(500, "InternalError"),
    **{name: name for name in ("cut", "drop", "stall")},
}


def every(nth, fault, after=1):
    counter = itertools.count()
    return lambda request: fault if next(counter) % nth == after else None


@pytest.mark.parametrize("fault", FAULTS)
def test_passing_faults_lose_nothing(s3, fault):
    source, _ = upload_rows(s3, files=12, rows=100)
    s3.fault = every(4, FAULTS[fault], after=2)
    with remote(source, {"cache_gb": 0}, shuffle=True, batch_size=100) as loader:
        assert sorted(numbers_in(loader)) == list(range(1200))
        assert loader.stats()["retries"] > 0


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("fault", ["503", "cut"])
def test_faults_of_a_web_server_lose_nothing(cache, tmp_path, ranges, fault):
    for number in range(4):
        write(f"web/{number}.npy", np.arange(number * 50_000, (number + 1) * 50_000)[:, None])
    with web_server(tmp_path / "web", tmp_path, ranges) as port:
        proxy = Proxy(port)
        proxy.fault = every(3, FAULTS[fault])
        with remote(
            {"type": "npy", "path": f"{proxy.url}/{{0..3}}.npy"}, batch_size=5000
        ) as loader:
            assert numbers_in(loader) == list(range(200_000))
        proxy.close()


def test_requests_back_off(s3):
    source, _ = upload_rows(s3, files=1, rows=10)
    until = time.monotonic() + 4
    s3.fault = lambda request: FAULTS["503"] if time.monotonic() < until else None
    with remote(source) as loader:
        assert numbers_in(loader) == list(range(10))
        assert 0 < loader.stats()["retries"] < 10


@pytest.mark.parametrize("mode", ["thread", "process"])
def test_an_outage_is_an_error_even_where_bad_samples_are_skipped(s3, mode):
    source, _ = upload_rows(s3)
    with remote(source, {"patience": 0.5}, on_error="skip", mode=mode, workers=1) as loader:
        s3.fault = lambda request: FAULTS["500"]
        with pytest.raises(DataError, match=r"0\.npy .* has failed for \d s \(500 InternalError"):
            list(loader)
        assert loader.stats()["skipped"] == 0
        s3.fault = lambda request: None
        assert numbers_in(loader) == list(range(24_000))


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_an_outage_at_the_start_is_not_waited_out_for_each_file(s3, method):
    source, _ = upload_rows(s3, files=30, rows=600)
    if method == "HEAD":
        source["path"] += "/{0..29}.npy"

    def fails(request):
        return request.method == method and request.path.endswith(".npy")

    answered = itertools.count()
    s3.fault = lambda request: FAULTS["503"] if fails(request) and next(answered) else None
    with pytest.raises(DataError, match=r"has failed for \d s \(503"):
        remote(source, {"patience": 0.3, "requests": 2})
    assert len({request.path for request in s3.taken() if fails(request)}) < 6


def test_an_outage_leaves_no_row_out_of_a_lookups_index(s3, monkeypatch):
    rows = (f"{n}\tname {n}\t{'x' * 5_000_000}\n" for n in range(4))
    write("far/texts.tsv", "id\tname\tfiller\n" + "".join(rows))
    texts = {"type": "tsv", "path": f"{s3.upload('far')}/texts.tsv"}
    lookup = {"type": "lookup", "from": "id", "source": texts, "key": "id", "column": "name"}
    source = {"type": "csv", "path": write("ids.csv", "id\n0\n1\n2\n3\n")}
    storage, build = {"patience": 0.2, "cache_gb": 0}, key_index._build

    def build_in_an_outage(*arguments):
        s3.fault = lambda request: FAULTS["500"]
        return build(*arguments)

    monkeypatch.setattr(key_index, "_build", build_in_an_outage)
    with pytest.raises(DataError, match="has failed for"):
        remote(source, storage, decode={"name": lookup}, on_error="skip")
    monkeypatch.setattr(key_index, "_build", build)
    s3.fault = lambda request: None
    with remote(source, storage, decode={"name": lookup}, on_error="skip") as loader:
        assert column(loader, "name") == [f"name {n}" for n in range(4)]


def test_a_check_blames_no_sample_for_an_outage(s3):
    source, _ = upload_rows(s3, files=1, rows=4, width=1_250_000)
    storage = {"patience": 0.2, "cache_gb": 0}
    check = DataCheck({"source": source, "storage": storage, "loader": {"progress": False}})
    s3.fault, faults = lambda request: FAULTS["500"], []
    with pytest.raises(DataError, match="has failed for"):
        faults.extend(check)
    assert not faults


@pytest.mark.parametrize("kept_in", ["file", "program"])
def test_credentials_that_expire_are_renewed(s3, monkeypatch, tmp_path, kept_in):
    def issue(key):
        write("credentials", f"[job]\naws_access_key_id={key}\naws_secret_access_key={KEYS[key]}")
        write(
            "issued", json.dumps({"Version": 1, "AccessKeyId": key, "SecretAccessKey": KEYS[key]})
        )

    source, _ = upload_rows(s3)
    program = f"credential_process = cat {tmp_path}/issued\n" * (kept_in == "program")
    write("config", f"[profile job]\nendpoint_url = {s3.url}\n{program}")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_PROFILE", "job")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    if kept_in == "file":
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    issue("FIRSTKEY")
    with remote(source, batch_size=256) as loader:
        expired = refusal(400, "ExpiredToken")
        s3.fault = lambda request: expired if request.key_id == "FIRSTKEY" else None
        issue("SECONDKEY")
        assert numbers_in(loader) == list(range(24_000))


def test_an_object_that_is_replaced_is_named_and_never_mixed(s3):
    source, _ = upload_rows(s3, files=1, rows=20_000)
    new = Path(write("new.npy", np.full((20_000, 256), -1, np.int32))).read_bytes()
    seen = []
    with remote(source, {"cache_gb": 0.005}, batch_size=256) as loader:
        next(batches := iter(loader))
        s3.put("rows/0.npy", new)
        with pytest.raises(DataError, match=r"rows/0\.npy has been replaced"):
            seen.extend(number for batch in batches for number in numbers_in([batch]))
    assert seen == list(range(256, 256 + len(seen)))
    with remote(source, {"cache_gb": 0.005}) as loader:
        assert set(numbers_in([next(iter(loader))])) == {-1}


def test_a_denied_or_missing_picture_is_a_bad_sample(s3, capfd):
    for n in range(6):
        write(f"{n}.png", noise(5, 5, n))
    write("all.csv", "n,image\n" + "".join(f"{n},{n}.png\n" for n in range(7)))
    source = {"type": "csv", "path": f"{s3.upload()}/all.csv"}
    s3.fault = lambda request: refusal(403, "AccessDenied") if "/2.png" in request.path else None
    with pytest.raises(DataError, match=r"2\.png cannot be read: access is denied \(403 AccessD"):
        list(remote(source, decode={"image": {}}))
    assert column(remote(source, decode={"image": {}}, on_error="skip"), "n") == list("01345")
    assert "6.png does not exist" in capfd.readouterr().err


def test_named_files_need_no_right_to_list(s3):
    source, _ = upload_rows(s3, files=1, rows=10)
    s3.fault = lambda request: (
        refusal(403, "AccessDenied") if "list-type" in request.query else None
    )
    assert numbers_in(remote(source | {"path": f"{source['path']}/0.npy"})) == list(range(10))
    with pytest.raises(DataError, match="access is denied"):
        remote(source)


def refusal_of(path, storage=None):
    with pytest.raises((ConfigError, DataError)) as refused:
        remote({"type": "npy", "path": path}, storage)
    assert len(str(refused.value)) < 320
    return str(refused.value)


def test_what_is_wrong_is_said_with_the_fix(s3, monkeypatch):
    upload_rows(s3, files=1, rows=10)
    assert "has no bucket s3://no-such-bucket" in refusal_of("s3://no-such-bucket/rows")
    assert 'has no "row". Did you mean "rows"?' in refusal_of(f"{s3.root}/row/*.npy")
    assert 'the scheme "s4" is unknown' in refusal_of("s4://bucket/rows")
    closed = {"options": {"endpoint": f"http://127.0.0.1:{free_port()}"}}
    assert "(connection refused).\nCheck storage.options.endpoint" in refusal_of(s3.root, closed)
    assert 'Did you mean "region"?' in refusal_of(s3.root, {"options": {"regoin": "x"}})
    assert "has no scheme" in refusal_of(s3.root, {"options": {"endpoint_url": "127.0.0.1:1"}})
    assert "s3cr3t" not in refusal_of(
        s3.root, {"options": {"client_options": {"timeout": "s3cr3t"}}}
    )
    assert "s3cr3t" not in refusal_of("s3://key:s3cr3t@tests/rows")
    assert "write s3://tests/rows" in refusal_of("s3:/tests/rows")
    s3.put("odd/a\tb.npy", b"1")
    assert "b.npy" in refusal_of(f"{s3.root}/odd")
    s3.fault = lambda request: refusal(301, "PermanentRedirect")
    assert "Set storage.options.region" in refusal_of(s3.root)
    s3.fault = lambda request: refusal(403, "SignatureDoesNotMatch")
    assert "are refused (403 SignatureDoesNotMatch)" in refusal_of(s3.root)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "were not found.\nSet AWS_ACCESS_KEY_ID" in refusal_of(s3.root)
    s3.fault = lambda request: refusal(403, "AccessDenied")
    assert "access is denied" in refusal_of(s3.root, {"options": {"anonymous": True}})
    told = refusal_of(s3.root, {"options": {"s3://test": {"anonymous": True}}})
    assert told.endswith("has nothing under s3://tests, only under s3://test.")
    told = refusal_of(s3.root, {"options": {"s3://tests": {"anonymous": True}}})
    assert "access is denied" in told
    assert told.endswith("with what storage.options has under s3://tests.")
    assert s3.taken()[-1].key_id is None


def test_a_missing_extra_is_named(s3, tmp_path):
    """The fetcher takes the loader's sys.path, from which the libraries are then gone."""
    script = f"""
import sys, pipelines, filelock
from pathlib import Path
Path("only").mkdir()
Path("only/filelock").symlink_to(Path(filelock.__file__).parent)
import pipelines.fetcher.link as link
start = link._start_process
def without_libraries(*arguments):
    usual = sys.path[:]
    sys.path[:] = [each for each in usual if "-packages" not in each] + ["only"]
    try:
        return start(*arguments)
    finally:
        sys.path[:] = usual
link._start_process = without_libraries
pipelines.build({{"source": {{"type": "npy", "path": "{s3.root}"}}}})
"""
    assert 'needs obstore.\npip install "batch-pipelines[s3]"' in python("-c", script).stderr


def test_a_web_folder_without_an_index_page_asks_for_the_names(cache, tmp_path):
    write("web/data/index.html", '<a href="0.npy">only one of them</a>')
    write("web/data/0.npy", np.arange(3))
    with web_server(tmp_path / "web", tmp_path, ranges=False) as port:
        assert "no index page" in (told := refusal_of(f"http://127.0.0.1:{port}/data/*.npy"))
    assert "with braces" in told


def test_a_token_under_a_server_reaches_no_other(cache, tmp_path):
    write("web/note.txt", "hello")
    with (
        web_server(tmp_path / "web", tmp_path, ranges=True) as port,
        closing(Proxy(port)) as own,
        closing(Proxy(port)) as other,
    ):
        moved = refusal(302, headers=f"Location: {other.url}/note.txt\r\n")
        own.fault = lambda request: moved if "moved" in request.path else None
        write("t.txt", f"{own.url}/note.txt\n{own.url}/moved.txt\n{other.url}/note.txt\n")
        headers = {"X-Token": "s3cr3t", "Authorization": "s3cr3t", "User-Agent": "ours"}
        config = {
            "source": {"type": "text", "path": "t.txt"},
            "decode": {"text": {}},
            "storage": {"options": {f"{own.url}/": {"headers": headers}}},
        }
        with remote(**config) as loader:
            assert column(loader, "text") == ["hello"] * 3
        assert {each.head.count("s3cr3t") for each in own.taken()} == {2}
        seen = {("s3cr3t" in each.head, "ours" in each.head) for each in other.taken()}
        assert seen == {(False, True), (False, False)}
    printed = cli(write("job.yaml", json.dumps(config)), "--cfg", "job").stdout
    assert own.url in printed
    assert "s3cr3t" not in printed


def test_options_of_a_server_as_an_override(cache, tmp_path):
    write("web/t.txt", "hello")
    with web_server(tmp_path / "web", tmp_path, ranges=True) as port, closing(Proxy(port)) as own:
        job = ["source=text", f"source.path={own.url}/t.txt"]
        given = f'storage.options={{"{own.url}": {{headers: {{A: "Bearer s3cr3t"}}}}}}'
        pipelines.load(*job, given).close()
        assert all("A: Bearer s3cr3t\r\n" in each.head for each in own.requests)
        assert own.requests
    for wrong in (
        given.replace('"', ""),
        given.replace("A:", "A(:"),
        given.replace("A:", "A(:").replace("storage.options=", "storage={options:") + "}",
        f"storage.options.{own.url}.headers.A=Bearer s3cr3t",
    ):
        with pytest.raises(ConfigError) as caught:
            pipelines.load(*job, wrong)
        assert "s3cr3t" not in str(caught.value)


def test_no_secret_is_shown_or_stored(s3, cache, tmp_path):
    write("web/t.csv", 'a,b\n"x",1\ny,2\nz\n')
    with web_server(tmp_path / "web", tmp_path, ranges=True) as port:
        proxy = Proxy(port)
        url = proxy.url.replace("//", "//user:s3cr3t@") + "/t.csv?X-Amz-Signature=s3cr3t"
        storage = {"options": {"headers": {"X-Token": "s3cr3t"}}}
        config = {"source": {"type": "csv", "path": url}, "storage": storage}
        write("job.yaml", json.dumps(config | {"loader": {"on_error": "skip"}}))
        with remote(config["source"], storage, on_error="skip") as loader:
            assert column(loader, "a") == ["x", "y"]
        assert all(
            each.head.count("s3cr3t") == 2 and "Basic " in each.head for each in proxy.taken()
        )
        shown = [str(pickle.dumps(loader.state_dict()))]
        for arguments in (
            ["--cfg", "job", "storage.options.secret_access_key=s3cr3t"],
            ["action=profile", "action.out=page.html", "action.seconds=0.1"],
            ["-m", "storage.options.token=a s3cr3t", "action=run,check,inspect"],
            ["source.path='" + url.replace("t.csv", "u.csv") + "'"],
        ):
            result = cli("job.yaml", *arguments)
            shown.append(result.stdout + result.stderr)
        proxy.close()
    assert "secret_access_key: '***'" in shown[1]
    assert "u.csv" in shown[-1]
    stored = [
        path.read_bytes() for path in [*cache.rglob("*"), *Path().glob("page*")] if path.is_file()
    ]
    assert not [text for text in [*shown, *map(str, stored)] if "s3cr3t" in text]


def test_a_bucket_that_is_down_from_the_start_makes_no_bad_samples(s3):
    write("all.csv", f"image\n{s3.root}/0.png\n")
    s3.fault = lambda request: "drop"
    with pytest.raises(DataError, match="cannot be reached"):
        list(remote({"type": "csv", "path": "all.csv"}, decode={"image": {}}, on_error="skip"))


def test_rows_that_name_dead_servers_or_unknown_schemes_are_bad_samples(cache):
    rows = [write("0.png", noise(5, 5)), "foo://x/y.png", f"http://127.0.0.1:{free_port()}/y.png"]
    write("all.csv", "n,image\n" + "".join(f"{n},{row}\n" for n, row in enumerate(rows)))
    with remote(
        {"type": "csv", "path": "all.csv"}, decode={"image": {}}, on_error="skip"
    ) as loader:
        assert column(loader, "n") == ["0"]


def test_no_other_loader_trusts_the_bytes_of_a_server_that_tells_no_versions(cache, tmp_path):
    proxy = Proxy(free_port())
    for text in ("old", "new"):
        proxy.fault = lambda request, text=text: (
            "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n",
            text,
        )
        with remote({"type": "text", "path": f"{proxy.url}/a.txt"}) as loader:
            assert column(loader, "text") == [text]
    proxy.close()
