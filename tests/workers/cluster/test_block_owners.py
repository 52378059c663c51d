import json
import os
import signal
from functools import partial
from pathlib import Path

import numpy as np
import pandas
import pytest

from tests.helpers import assert_same_batches, column, noise, write
from tests.support.cluster import batches_of_all, inline, on_actors, with_maker
from tests.support.stores import cached_bytes

ROWS = 8192
slow = partial(pytest.param, marks=pytest.mark.slow)


def write_rows(kind):
    values = np.random.default_rng(0).integers(0, 256, (ROWS, 2048), np.uint8)
    values[:, :8] = np.arange(ROWS)[:, None].view(np.uint8)
    os.mkdir("data")
    for number, part in enumerate(np.split(values, 2)):
        if kind == "npy":
            write(f"data/{number}.npy", part)
        else:
            frame = pandas.DataFrame({"value": list(part)})
            frame.to_parquet(f"data/{number}.parquet", row_group_size=256)
    return sum(path.stat().st_size for path in Path("data").iterdir())


def in_bucket(s3, source, **loader):
    source = source | {"path": s3.upload("data")}
    return {"source": source, "storage": {"options": {"endpoint": s3.url}}, "loader": loader}


@pytest.mark.parametrize(
    ("source", "order"),
    [
        ({"type": "npy"}, {"shuffle": True, "shuffle_block": "auto"}),
        slow({"type": "npy"}, {"shuffle": True, "shuffle_block": 256, "shuffle_window": 4}),
        slow({"type": "parquet", "memory_mb": 0}, {"shuffle": True, "shuffle_block": "auto"}),
        ({"type": "parquet", "memory_mb": 0}, {}),
    ],
    ids=["npy in lanes", "npy in blocks", "parquet in lanes", "parquet in order"],
)
def test_the_nodes_together_fetch_the_data_once(cluster, s3, source, order):
    size = write_rows(source["type"])
    config = in_bucket(s3, source, batch_size=300, **order)
    before = [cached_bytes(cluster.cache_of(name)) for name in "ab"]
    with on_actors(config) as loader:
        s3.taken()
        loader.stats(reset=True)
        batches = list(loader)
        fetched = sum(s3.data_taken())
        assert size * 0.95 < fetched < size * 1.3
        assert loader.stats()["bytes_fetched"] == pytest.approx(fetched, rel=0.1)
        list(loader)
        assert sum(s3.data_taken()) < size * 0.1
    first, second = (cached_bytes(cluster.cache_of(n)) - before[at] for at, n in enumerate("ab"))
    assert 0.6 < first / second < 1 / 0.6
    assert_same_batches(batches, inline(config))


def test_a_cache_step_is_full_after_one_epoch_where_blocks_have_owners(cluster, s3):
    write("data/0.npy", np.random.default_rng(0).integers(0, 256, (1024, 64, 64, 3), np.uint8))
    config = in_bucket(s3, {"type": "npy"}, batch_size=64, shuffle=True, shuffle_block="auto")
    config["transforms"] = {"scale": {"size": 32}, "cache": {}}

    def kept():
        folders = (cluster.cache_of(name) / "steps" for name in "ab")
        return sum(path.stat().st_size for each in folders for path in each.rglob("*"))

    before = kept()
    with on_actors(config) as loader:
        assert_same_batches(list(loader), inline(config))
        after_one = kept()
        assert after_one - before >= 1024 * 32 * 32 * 3
        list(loader)
        assert kept() == after_one


def test_the_blocks_of_a_lost_node_and_of_a_frozen_actor_go_to_the_others(cluster, s3):
    write_rows("npy")
    for name in "cde":
        cluster.add(name, shared="spot")
    config = in_bucket(s3, {"type": "npy"}, batch_size=128, shuffle=True, shuffle_block="auto")
    with on_actors(
        config, "loader.workers=3", ray={"resources": {"spot": 1}}, transforms=[with_maker]
    ) as loader:
        pids, batches = dict(batches_of_all(loader, 3)), []
        loader.set_epoch(0)
        for step, batch in enumerate(loader):
            batches.append(batch)
            if step == 10:
                cluster.remove("c")
            if step == 30:
                os.kill(pids["d"], signal.SIGSTOP)
        os.kill(pids["d"], signal.SIGCONT)
    (field,) = (expected := inline(config))[0]
    assert column(batches, field) == column(expected, field)


def test_pictures_are_fetched_by_whoever_makes_their_batch_and_not_listed_again(cluster, s3):
    for number in range(40):
        write(f"data/{number % 2}/{number}.png", noise(200, 200, number))
    config = in_bucket(s3, {"type": "images"}, batch_size=4, shuffle=True)
    with on_actors(config) as loader:
        expected = inline(config)
        s3.put("0/late.png", Path("data/0/0.png").read_bytes())
        s3.taken()
        assert_same_batches(list(loader), expected)
    requests = s3.taken()
    assert not [each for each in requests if "list-type" in each.query]
    assert len({each.path for each in requests if each.is_for_data}) == 40


def test_the_profile_has_a_lane_for_each_actor_and_for_its_reading(cluster, s3, act):
    write_rows("npy")
    config = in_bucket(s3, {"type": "npy"}, mode="ray", workers=2, batch_size=512)
    printed = act(write("job.yaml", json.dumps(config)), "action=profile", "action.out=p.html")
    assert "ray, 2 workers (2 running on 2 nodes)" in printed
    events = json.loads(Path("p.trace.json").read_text())["traceEvents"]
    lanes = {each["tid"]: each["args"]["name"] for each in events if each["ph"] == "M"}
    actors = ["actor 1", "actor 1, reading", "actor 2", "actor 2, reading"]
    assert sorted(lanes.values()) == [*actors, "training loop"]
    assert {lanes[each["tid"]] for each in events if each["name"] == "collate"} == {*actors[::2]}
