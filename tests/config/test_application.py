import json
import os

import pytest

import pipelines
from tests.helpers import values, write

APPLICATION = """
defaults:
  - data: small
  - model: tiny
  - _self_
  - override hydra/job_logging: default
count: 6
seed: 3
checkpoint: ???
data:
  loader: {batch_size: "${model.batch}", progress: false}
"""
SMALL = """
seed: ${seed}
source: {type: synthetic, size: "${count}"}
eval: {loader: {batch_size: 6}}
"""


@pytest.fixture(autouse=True)
def application():
    write("conf/config.yaml", APPLICATION)
    write("conf/data/small.yaml", SMALL)
    write("conf/data/large.yaml", "defaults: [small]\nsource: {size: 12}")
    write("conf/model/tiny.yaml", "batch: 2")
    write("conf/model/big.yaml", "batch: 1")


def jobs(act, arguments, **options):
    output = act(
        "conf/config.yaml", "--node", "data", "action.json=true", *arguments.split(), **options
    )
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize(
    ("arguments", "samples", "batches"),
    [
        ("", 6, 3),
        ("loader.batch_size=3 source.size=9", 9, 3),
        ("split=val", 6, 1),
        ("split=val data.loader.batch_size=3", 6, 2),
        ("count=8 model.batch=4", 8, 2),
        ("data=large model=big", 12, 12),
        ("source=synthetic subset.limit=4 action.epochs=2", 8, 4),
    ],
)
def test_overrides_go_to_the_node_or_to_the_application(act, arguments, samples, batches):
    [job] = jobs(act, arguments)
    assert (job["samples"], job["batches"]) == (samples, batches)
    assert os.listdir() == ["conf"]


def test_a_multirun_sweeps_both_and_goes_on_after_a_bad_job(act):
    found = jobs(act, "-m data=glob(*) loader.batch_size=0,3", code=2)
    assert [job["batches"] for job in found] == [4, 2]
    assert {"data=large", "loader.batch_size=3"} < set(found[0]["overrides"])


def test_a_node_goes_with_other_actions_with_cfg_and_with_help(act):
    command = ("conf/config.yaml", "--node", "data")
    assert "3 an epoch" in act(*command, "action=inspect")
    assert "size: ${count}" in act(*command, "--cfg", "job")
    assert "size: 7" in act(*command, "count=7", "--cfg", "job", "--resolve")
    assert "--node" in act(*command, "--help")


def test_load_takes_a_node_at_any_depth_and_from_a_config_dir():
    write("conf/deep.yaml", "defaults: [data@all.train: small, _self_]\ncount: 2\nseed: 0")
    for file in (["conf/deep.yaml"], ["-cd", "conf", "-cn", "deep"]):
        assert values(pipelines.load(*file, "--node=all.train", "all.train.source.size=3")) == [
            [0, 1, 2]
        ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("conf/config.yaml --node dat", 'config.yaml has no node "dat". Did you mean "data"'),
        ("conf/config.yaml --node data.sourc", 'Did you mean "data.source"'),
        ("conf/config.yaml --node count", "count is 6, not a section"),
        ("conf/config.yaml --node model", "batch is not an option"),
        ("conf/config.yaml --node data laoder.workers=1", "Could not override 'laoder.workers'"),
        ("conf/config.yaml --node data data=huge", "Could not find 'data/huge'"),
        ("conf/config.yaml --node data --info", "does not go with --node"),
        ("--node data", "needs the application's config file"),
    ],
)
def test_a_wrong_node_or_override_is_explained(act, arguments, message):
    act(*arguments.split(), code=2)
    assert message in act.err
