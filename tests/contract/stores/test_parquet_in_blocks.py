"""Remote Parquet under `shuffle_block=auto`, whose row groups are decoded as they are reached."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

import pipelines
from pipelines.plan import lanes
from tests.contract.stores.test_cache import meanwhile, size_when_still
from tests.helpers import column
from tests.support.stores import remote

IN_BLOCKS = {"shuffle": True, "shuffle_block": "auto", "batch_size": 256}


def upload_table(s3, groups, rows=20, text_bytes=1000, unread_bytes=0):
    """Gives the source, and the bytes of its columns."""
    rng, size = np.random.default_rng(0), groups * rows
    table = pyarrow.table(
        {
            "n": np.arange(size),
            "text": [rng.bytes(text_bytes) for _ in range(size)],
            "unread": [rng.bytes(unread_bytes) for _ in range(size)],
        }
    )
    Path("t").mkdir()
    for number in range(2):
        half = table.slice(number * size // 2, size // 2)
        options = {"row_group_size": rows, "use_dictionary": False, "write_statistics": False}
        pyarrow.parquet.write_table(half, f"t/{number}.parquet", **options)
    path = f"{s3.upload()}/t"
    s3.latency = 0.002
    source = {"type": "parquet", "path": path, "columns": ["n", "text"], "memory_mb": 0.1}
    return source, size * text_bytes


@pytest.mark.parametrize(("mode", "workers"), [("auto", 0), ("thread", 2), ("process", 2)])
def test_the_batches_and_states_are_those_of_a_local_copy(s3, mode, workers):
    source, _ = upload_table(s3, groups=6, rows=3000, text_bytes=10)  # two pieces each
    with remote(source | {"path": "t"}, **IN_BLOCKS) as near:
        first = list(itertools.islice(batches := iter(near), 5))
        state, rest = near.state_dict(), list(batches)
    assert sorted(column(first + rest, "n")) == list(range(18_000))
    with remote(source, **IN_BLOCKS, mode=mode, workers=workers) as far:
        far.load_state_dict(state)
        found = list(far)
    assert [column(found, name) for name in ("n", "text")] == [
        column(rest, name) for name in ("n", "text")
    ]


def test_data_beyond_the_cache_is_fetched_once_and_stays_within_it(s3, cache, capfd, monkeypatch):
    monkeypatch.setattr(lanes, "_LARGEST_BLOCK_BYTES", 8000)  # as small beside a group as usual
    source, size = upload_table(s3, groups=2048, rows=50)
    options = {"mode": "process", "workers": 2, "batch_size": 32}
    with remote(
        source, {"cache_gb": 0.012}, {"rank": 3, "world_size": 8}, **IN_BLOCKS | options
    ) as loader:
        s3.taken()
        with meanwhile(lambda: size_when_still(cache), 0.02) as sizes:
            assert len(set(column(loader, "n"))) == 12_800
    assert 6e6 < max(sizes) <= 12e6 < size / 8 < sum(s3.data_taken()) < 1.3 * size / 8
    assert not (cache / "copies").exists()
    assert not capfd.readouterr().err


def test_machines_fetch_their_own_row_groups_and_only_the_chosen_columns(s3, monkeypatch, tmp_path):
    source, size = upload_table(s3, groups=60, rows=200, unread_bytes=1000)
    seen, fetched = [], 0
    for rank in range(4):
        monkeypatch.setenv("PIPELINES_CACHE", str(tmp_path / f"machine{rank}"))
        sharding = {"rank": rank, "world_size": 4}
        with remote(source, None, sharding, **IN_BLOCKS | {"batch_size": 64}) as loader:
            s3.taken()
            seen += column(loader, "n")
        fetched += sum(s3.data_taken())
    assert sorted(seen) == list(range(12_000))
    assert 0.9 * size < fetched < 1.15 * size


def test_a_second_epoch_of_data_that_fits_sends_no_request(s3):
    source, size = upload_table(s3, groups=20, rows=200, unread_bytes=1000)
    with remote(source, **IN_BLOCKS) as loader:
        s3.taken()
        first = column(loader, "n")
        assert sum(s3.data_taken()) < 1.1 * size
        assert sorted(first) == sorted(second := column(loader, "n"))
        assert first != second
        assert not s3.taken()


def test_a_cache_that_is_too_small_loses_nothing_and_is_told_of(s3, capfd):
    source, _ = upload_table(s3, groups=20, rows=50)
    with remote(source, {"cache_gb": 0.0005}, **IN_BLOCKS) as loader:
        assert sorted(column(loader, "n")) == list(range(1000))
    assert "cannot hold the row groups that are read side by side" in capfd.readouterr().err


def test_the_cache_may_be_cleared(s3, cache):
    source, _ = upload_table(s3, groups=20, rows=200)
    with remote(source | {"path": "t"}, **IN_BLOCKS) as near:
        expected = column(near, "text")
    with (
        remote(source, **IN_BLOCKS, mode="thread", workers=2) as loader,
        meanwhile(lambda: shutil.rmtree(cache / "remote", ignore_errors=True), 0.2),
    ):
        assert column(loader, "text") == expected


def test_other_columns_or_a_new_version_are_not_served_from_the_cache(s3):
    source, _ = upload_table(s3, groups=4, rows=200)
    for columns in (["n", "text"], ["text", "n"]):
        with remote(source | {"columns": columns}, **IN_BLOCKS) as loader:
            assert sorted(column(loader, "n")) == list(range(800))
    shutil.copy("t/0.parquet", "t/1.parquet")
    s3.upload()
    with remote(source, **IN_BLOCKS) as loader:
        assert sorted(column(loader, "n")) == sorted([*range(400)] * 2)


@pytest.mark.parametrize(
    ("order", "told"),
    [({}, "beyond the cache's 0.001 GB"), ({"shuffle_block": 16}, "anew for each block")],
)
def test_other_shuffles_say_what_they_cost(s3, capfd, order, told):
    source, _ = upload_table(s3, groups=10, rows=200)
    remote(source, {"cache_gb": 0.001}, shuffle=True, **order).close()
    assert told in (error := capfd.readouterr().err)
    assert "loader.shuffle_block=auto" in error
    remote(source, shuffle=True, **order).close()
    assert not capfd.readouterr().err


def test_a_copy_beyond_the_cache_fetches_the_data_once(s3):
    source, size = upload_table(s3, groups=400, rows=200)
    with remote(source, {"cache_gb": 0.02}, shuffle=True) as loader:
        assert len(next(iter(loader))["n"])
    assert size < sum(s3.data_taken()) < 1.2 * size


def test_threads_go_through_a_random_split_once_and_make_no_copy(s3, cache):
    source, size = upload_table(s3, groups=400, rows=200)
    config = {
        "source": source,
        "storage": {"cache_gb": 0.02},
        "split": "val",
        "subset": {"splits": {"train": 0.98, "val": 0.02}},
        "loader": {"batch_size": 16, "mode": "thread", "workers": 8, "progress": False},
    }
    with pipelines.build(config) as loader:
        assert len(set(column(loader, "n"))) == 1600
    assert sum(s3.data_taken()) < 1.2 * size
    assert not (cache / "copies").exists()


def test_an_order_that_turns_out_to_jump_about_tells_of_its_copy(s3):
    source, _ = upload_table(s3, groups=20, rows=200)
    rows = np.random.default_rng(0).permutation(4000).tolist()
    with remote(source, {"cache_gb": 0.001}) as loader, pytest.warns(match="beyond the cache's"):
        found = [loader.source.read(np.array(rows[at : at + 8]))["n"] for at in range(0, 80, 8)]
    assert np.concatenate(found).tolist() == rows[:80]


def test_columns_that_would_fit_in_memory_are_not_all_fetched_at_the_start(s3):
    source, size = upload_table(s3, groups=200, rows=200)
    remote(source | {"memory_mb": 256}, **IN_BLOCKS).close()
    assert sum(s3.data_taken()) < size / 10


def test_row_groups_that_do_not_add_up_are_refused():
    class Source:
        row_group_sizes = (4, 4)

        def __len__(self):
            return 9

        def read(self, indices):
            return {"n": indices}

    with pytest.raises(pipelines.ConfigError, match="row_group_sizes do not add up to its 9"):
        pipelines.build({"loader": IN_BLOCKS}, source=Source())
