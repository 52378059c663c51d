"""What is asked of the store, as the proxy counts it."""

import itertools
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

import pipelines
from pipelines.storage.routing import RoutingStore
from pipelines.storage.settings import StorageSettings
from tests.helpers import column, noise, write
from tests.support.stores import cached_bytes, remote

MB = 1 << 20


def upload_rows(s3, files=4, rows=6000, width=256):
    """Rows of a kilobyte that start with their numbers. Gives the source and its bytes."""
    for number in range(files):
        array = np.zeros((rows, width), np.int32)
        array[:, 0] = np.arange(rows) + number * rows
        write(f"rows/{number}.npy", array)
    return {"type": "npy", "path": f"{s3.upload()}/rows"}, files * rows * width * 4


def numbers_in(batches):
    return [number for batch in batches for number in batch["data"][:, 0].tolist()]


def prefixes_listed(s3):
    listings = [request for request in s3.taken() if "list-type" in request.query]
    return {each.query["prefix"][0].removeprefix(s3.prefix) for each in listings}


def test_a_glob_lists_only_the_folders_that_it_can_match(s3):
    for name in ("train/a/0", "train/b/0", "val/a/0"):
        write(f"{name}.npy", np.arange(3))
    remote({"type": "npy", "path": f"{s3.upload()}/train/a/*.npy"}).close()
    assert prefixes_listed(s3) == {"/train/a/", "/train/a/*.npy/"}


def test_listings_of_several_pages(s3):
    s3.latency = 0.002
    names = [f"{kind}/{n:04}.txt" for kind in ("flat", "tree/a") for n in range(1100)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: s3.put(name, b"x"), [*names, "tree/b/c/0.txt", "tree/top.txt"]))
    s3.put("tree/marked/", b"")

    def found(pattern):
        with remote({"type": "files", "fields": {"text": f"{s3.root}/{pattern}"}}) as loader:
            return [path.removeprefix(f"{s3.root}/") for path in column(loader, "text")]

    assert found("flat") == names[:1100]
    assert found("tree") == [*names[1100:], "tree/b/c/0.txt", "tree/top.txt"]
    assert found("tree/*/*.txt") == names[1100:]
    s3.taken()
    assert found("flat/108*") == names[1080:1090]
    assert any("start-after" in request.query for request in s3.taken())


def test_headers_are_fetched_side_by_side_and_only_once(s3):
    source, size = upload_rows(s3, files=100, rows=200)
    remote(source).close()
    assert s3.most_at_once > 30
    assert sum(s3.data_taken()) < size / 10
    remote(source).close()
    assert not s3.data_taken()


def test_no_more_requests_are_in_flight_than_allowed(s3):
    source, _ = upload_rows(s3, files=20, rows=10)
    with remote(source, {"requests": 3}) as loader:
        assert numbers_in(loader) == list(range(200))
    assert s3.most_at_once == 3


@pytest.mark.parametrize(
    "order", [{}, {"shuffle": True}, {"shuffle": True, "shuffle_block": "auto"}]
)
def test_data_that_fits_is_fetched_once_in_large_requests(s3, order):
    source, size = upload_rows(s3)
    with remote(source, **order) as loader:
        s3.taken()
        assert sorted(numbers_in(loader)) == list(range(24_000))
        assert len(sent := s3.data_taken()) == 4
        assert sum(sent) == size + 4 * 128
        loader.stats(reset=True)
        assert len(numbers_in(loader)) == loader.stats()["cache_hits"] == 24_000
        assert loader.stats()["requests"] == len(s3.taken()) == 0
    with remote(source, **order) as loader:
        assert len(numbers_in(loader)) == 24_000
    assert not s3.data_taken()


@pytest.mark.parametrize("mode", ["auto", "thread", "process"])
def test_only_the_first_batch_of_a_shuffle_fetches_its_own_rows(s3, mode):
    source, size = upload_rows(s3, files=3, rows=25_000)
    with remote(source, shuffle=True, mode=mode, workers=4, batch_size=32) as loader:
        s3.taken()
        s3.fault = lambda request: "stall" if "bytes=0-8388607" in request.head else None
        next(batches := iter(loader))
        s3.fault = lambda request: None
        assert len(numbers_in(batches)) == 75_000 - 32
    assert size <= sum(sent := s3.data_taken()) < 1.02 * size
    assert len(sent) < 60


def test_stats_agree_with_the_server(s3):
    source, _ = upload_rows(s3)
    with remote(source, mode="process", workers=2, batch_size=500) as loader:
        list(loader)
    requests, stats = s3.taken(), loader.stats()
    assert stats["requests"] == len(requests)
    assert stats["bytes_fetched"] == sum(each.sent for each in requests if each.is_for_data)
    assert stats["store_waiting_seconds"] > 0


def test_a_table_is_indexed_in_one_pass_that_also_fills_the_cache(s3):
    write("t.tsv", "n\ttext\n" + "".join(f"{n}\t{'word ' * 200}\n" for n in range(20_000)))
    with remote({"type": "tsv", "path": f"{s3.upload()}/t.tsv"}, shuffle=True) as loader:
        assert sorted(map(int, column(loader, "n"))) == list(range(20_000))
    assert len([size for size in s3.data_taken() if size > 8192]) == 3


@pytest.mark.parametrize("place", ["bucket", "folder"])
def test_only_one_machine_builds_an_index(s3, place, tmp_path, monkeypatch):
    write("t.tsv", "n\ttext\n" + "".join(f"{n}\t{'word ' * 200}\n" for n in range(20_000)))
    source = {"type": "tsv", "path": f"{s3.upload()}/t.tsv"}
    storage = {"index_dir": f"{s3.root}/indexes" if place == "bucket" else str(tmp_path / "shared")}

    def start(machine):
        config = {"source": source, "storage": storage, "cache_dir": f"machine{machine}"}
        with pipelines.build(config | {"loader": {"progress": False}}) as loader:
            return loader.num_samples

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(start, range(3))) == [20_000] * 3
    requests = s3.taken()
    assert 20e6 < sum(each.sent for each in requests if each.path.endswith(".tsv")) < 23e6
    assert all("/indexes/" in each.path for each in requests if each.method in ("PUT", "DELETE"))
    assert not [key for key in s3.bucket.keys(s3.prefix) if key.endswith(".building")]
    assert start(3) == 20_000
    assert not [each for each in s3.taken() if each.is_for_data and each.path.endswith(".tsv")]


def test_a_damaged_shared_index_is_built_anew(s3, cache, tmp_path):
    source, _ = upload_rows(s3, files=2, rows=10)
    storage = {"index_dir": str(tmp_path / "shared")}
    remote(source, storage).close()
    for path in (tmp_path / "shared").iterdir():
        path.write_bytes(b"\x07" + path.read_bytes()[1:])
    shutil.rmtree(cache)
    with remote(source, storage) as loader:
        assert numbers_in(loader) == list(range(20))


@pytest.mark.parametrize("shuffle", [False, True])
def test_parquet_fetches_only_the_chosen_columns(s3, shuffle):
    rng = np.random.default_rng(0)
    table = pyarrow.table(
        {
            "n": rng.permutation(400_000),
            "blob": pyarrow.array(rng.bytes(100) for _ in range(400_000)),
        }
    )
    pyarrow.parquet.write_table(table, "t.parquet", row_group_size=50_000)
    source = {"type": "parquet", "path": f"{s3.upload()}/t.parquet", "columns": ["n"]}
    with remote(source, batch_size=4096, shuffle=shuffle) as loader:
        assert sorted(column(loader, "n")) == list(range(400_000))
    assert sum(s3.data_taken()) < 6 * MB


@pytest.mark.parametrize("section", ["plain", "subset", "mix"])
def test_separate_machines_fetch_little_more_than_the_data(s3, section, monkeypatch, tmp_path):
    source, size = upload_rows(s3, files=4, rows=20_000)
    storage = {"index_dir": str(tmp_path / "shared")}
    subset = {"splits": {"train": 0.9}} if section == "subset" else None
    if section == "mix":
        halves = {
            half: source | {"path": f"{source['path']}/[{half}].npy"} for half in ("01", "23")
        }
        source = {"type": "mix", "sources": halves}
    seen = []
    for rank in range(3):
        monkeypatch.setenv("PIPELINES_CACHE", str(tmp_path / f"machine{rank}"))
        sharding = {"rank": rank, "world_size": 3}
        order = {"shuffle": True, "shuffle_block": "auto", "batch_size": 96}
        with remote(source, storage, sharding, subset=subset, **order) as loader:
            seen += numbers_in(loader)
    assert len(set(seen)) == len(seen) == (72_000 if subset else 80_000)
    assert sum(sent := s3.data_taken()) < 1.3 * size
    assert len(sent) < len(seen) / 25


def test_a_full_shuffle_of_small_rows_beyond_the_cache_says_so_first(s3, capfd):
    source, _ = upload_rows(s3)
    remote(source, {"cache_gb": 0.01}, shuffle=True).close()
    told = capfd.readouterr().err
    assert "24,000 requests an epoch" in told
    assert "loader.shuffle_block=auto" in told
    remote(source, shuffle=True).close()
    remote(source, {"cache_gb": 0.01}, shuffle=True, shuffle_block="auto").close()
    assert not capfd.readouterr().err


def test_blocks_are_not_advised_where_they_would_be_refused(s3, capfd):
    source, _ = upload_rows(s3)
    config = {"source": source, "storage": {"cache_gb": 0.01}, "transforms": {"pad": {}}}
    pipelines.build(config | {"loader": {"shuffle": True, "max_tokens": 4096}}).close()
    told = capfd.readouterr().err
    assert "24,000 requests an epoch" in told
    assert "shuffle_block" not in told


@pytest.mark.parametrize("kind", ["images", "manifest"])
def test_pictures_are_fetched_ahead_of_their_batches(s3, kind, cache):
    for n in range(150):
        write(f"pictures/{n}.png", noise(100, 100, n))
    write(
        "all.jsonl", "".join(json.dumps({"image": f"pictures/{n}.png"}) + "\n" for n in range(150))
    )
    root = s3.upload()
    source, decode = {"type": "images", "path": f"{root}/pictures"}, None
    if kind == "manifest":
        source, decode = {"type": "jsonl", "path": f"{root}/all.jsonl"}, {"image": {}}
    with remote(source, decode=decode, batch_size=2, shuffle=True) as loader:
        s3.most_at_once = 0
        assert sum(len(batch["image"]) for batch in loader) == 150
        assert s3.most_at_once > 15
        s3.taken()
        assert sum(len(batch["image"]) for batch in loader) == 150
        assert not s3.taken()
    assert cached_bytes(cache) < 6e6


def test_a_marker_that_is_rewritten_while_it_is_read_still_says_that_another_builds(s3, tmp_path):
    store = RoutingStore(StorageSettings(index_dir=s3.root), tmp_path, "", progress=False)
    s3.put("index.building", b"first beat")

    def beat_then_finish(request):
        if request.is_for_data and request.path.endswith(".building"):
            s3.put("index.building", b"later beat")
            s3.put("index", b"theirs")

    s3.fault, draft = beat_then_finish, tmp_path / "draft"
    store.shared.obtain("index", draft, lambda: True, build=lambda: pytest.fail("It was built."))
    assert draft.read_bytes() == b"theirs"
    assert not [request for request in s3.taken() if request.method == "PUT"]


def test_workers_do_not_each_fetch_shuffled_parquet(s3):
    table = pyarrow.table({"n": np.random.default_rng(0).integers(0, 2**62, 2_500_000)})
    pyarrow.parquet.write_table(table, "t.parquet", row_group_size=100_000, use_dictionary=False)
    source = {"type": "parquet", "path": f"{s3.upload()}/t.parquet"}
    options = {"shuffle": True, "mode": "process", "workers": 2}
    with remote(source, {"cache_gb": 0.004}, batch_size=256, **options) as loader:
        assert len(list(itertools.islice(loader, 8))) == 8
    assert sum(s3.data_taken()) < 1.2 * 20e6
