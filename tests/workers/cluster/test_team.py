import gc
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from pipelines import ConfigError
from tests.helpers import ROOT, column, on_loopback, python, succeeded, torchrun, write
from tests.support.cluster import (
    counting,
    is_running,
    makers_of,
    on_actors,
    until,
    with_maker,
)


def test_actors_last_from_pass_to_pass_and_end_with_the_loader(cluster):
    loader = on_actors(counting(8, workers=1), transforms=[with_maker])
    (first,) = {makers_of(batch) for _ in range(2) for batch in loader}
    assert loader.stats()["mode_reason"] == "1 running on 1 node"
    copy = pickle.loads(pickle.dumps(loader))
    loader.close()
    until(lambda: not is_running(first[1]))
    (second,) = set(map(makers_of, copy))
    del copy
    gc.collect()
    until(lambda: not is_running(second[1]))


SCRIPT = """
import os, signal, sys, time, typing
import pipelines

class Batch(typing.NamedTuple):
    pid: int
    total: int

    def scaled(self):
        return self.total * FACTOR

@pipelines.register.transform("doubled")
class Doubled:
    def __call__(self, sample):
        return {"value": 2 * sample["value"]}

def gathered(samples):
    return Batch(os.getpid(), int(sum(each["value"] for each in samples)))

FACTOR = 1
signal.signal(signal.SIGTERM, handler := lambda *_: None)
loader = pipelines.build({
    "source": {"type": "synthetic", "size": 8},
    "transforms": {"doubled": {}},
    "collate": {"_target_": "__main__.gathered"},
    "loader": {"mode": "ray", "workers": 1, "batch_size": 4},
})
batches = list(loader)
FACTOR = 10
assert signal.getsignal(signal.SIGTERM) is handler
assert [type(batch) for batch in batches] == [Batch, Batch]
print(batches[0].pid, *(batch.scaled() for batch in batches), flush=True)
time.sleep(600)
"""


def test_a_scripts_own_components_travel_and_its_actors_end_when_it_is_killed(cluster):
    command = [sys.executable, write("train.py", SCRIPT)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as trainer:
        pid, *totals = map(int, trainer.stdout.readline().split())
        assert (totals, is_running(pid)) == ([120, 440], True)
        trainer.kill()
    until(lambda: not is_running(pid))


@pytest.mark.slow
def test_a_loader_outlives_its_connection(cluster):
    import ray

    with on_actors(counting(40, workers=1)) as loader:
        batches = iter(loader)
        first = next(batches)
        ray.shutdown()
        assert column([first, *batches], "value") == list(range(40))
        ray.shutdown()
    assert not ray.is_initialized()


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ("xxhash", r"cannot start: .*No module named 'xxhash'.\nInstall batch-pipelines"),
        ("msgspec", r"cannot make this loader's batches: .*'msgspec'.*\nInstall it on every"),
        ("pandas", r"cannot make this loader's batches: .*'pandas'.*\nInstall it on every"),
    ],
    ids=["to start", "to build", "for a sample"],
)
def test_a_package_that_a_node_lacks_is_named_and_no_sample_is_skipped_for_it(
    cluster, module, message
):
    def importing(sample):
        import pandas

        return {"value": pandas.Series([sample["value"]]).sum()}

    write(f"lacking/{module}.py", f"raise ModuleNotFoundError(\"No module named '{module}'\")")
    options = {"runtime_env": {"env_vars": {"PYTHONPATH": os.path.abspath("lacking")}}}
    config = counting(8, workers=1, on_error="skip")
    loader = on_actors(config, ray=options, transforms=[importing])
    with loader, pytest.raises(ConfigError, match=message):
        list(loader)


RANK = """
import json, os, sys, typing
from pathlib import Path
from tests.support.cluster import counting, on_actors

class Batch(typing.NamedTuple):
    values: list
    pid: int

def gathered(samples):
    return Batch([int(each["value"]) for each in samples], os.getpid())

def spawned(rank):
    import torch.distributed

    torch.distributed.init_process_group("gloo", rank=rank, world_size=2)
    train({"folder": ".", "ray": {"num_cpus": 2}, "workers": "auto", "validates": True})

def train(config):
    import torch.distributed

    loader = counting(40, workers=config["workers"])
    with on_actors(loader, ray=config["ray"], collate=gathered) as own:
        seen = [(batch.values, batch.pid) for batch in own if type(batch) is Batch]
        seen = [seen, own.stats()["workers"]]
        Path(config["folder"], f"rank-{torch.distributed.get_rank()}").write_text(json.dumps(seen))
        torch.distributed.barrier()
        if config.get("validates"):
            with on_actors(loader, ray=config["ray"]) as validation:
                assert len(list(validation)) == len(list(own)) == 5
                torch.distributed.barrier()

if sys.argv[1] == "torchrun":
    import torch.distributed

    torch.distributed.init_process_group("gloo")
    train({"folder": ".", "ray": {"num_cpus": 2}, "workers": 2})
elif sys.argv[1] == "spawn":
    import torch.multiprocessing

    if __name__ == "__main__":
        torch.multiprocessing.spawn(spawned, nprocs=2)
else:
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    TorchTrainer(
        train,
        train_loop_config={"folder": str(Path.cwd()), "ray": None, "workers": "auto"},
        scaling_config=ScalingConfig(num_workers=2),
        run_config=RunConfig(storage_path=str(Path.cwd())),
    ).fit()
"""


@pytest.mark.parametrize(
    "launcher",
    ["torchrun", *(pytest.param(each, marks=pytest.mark.slow) for each in ("train", "spawn"))],
)
def test_each_rank_has_actors_of_its_own(cluster, launcher):
    run = torchrun if launcher == "torchrun" else python
    succeeded(run(write("rank.py", RANK), launcher, env=on_loopback() | {"PYTHONPATH": str(ROOT)}))
    ranks, workers = zip(*(json.loads(Path(f"rank-{n}").read_text()) for n in (0, 1)), strict=True)
    assert sorted(n for rank in ranks for values, _ in rank for n in values) == list(range(40))
    assert len({pid for rank in ranks for _, pid in rank}) == 2
    assert workers == (1, 1)
