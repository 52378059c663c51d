"""The command line, the diagnostics and torchrun, on a bucket."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.contract.stores.test_requests import upload_rows
from tests.helpers import ROOT, succeeded, torchrun, write


def upload_en_hi(s3):
    for number in range(6):
        tokens = np.repeat(np.arange(number * 500, (number + 1) * 500, dtype=np.int32), 128)
        for side in ("source", "target"):
            write(f"en-hi/train/{side}/{number}.pt.npy", tokens.reshape(500, 128))
    return ["dataset=en_hi", f"source.root={s3.upload()}/en-hi", "loader.workers=8"]


def test_the_actions_show_what_was_fetched(s3, act):
    job = upload_en_hi(s3)
    for action in ("run", "inspect", "profile"):
        assert "MB fetched" in act(*job, f"action={action}")
    assert "3,000" in act(*job, "action=check")
    assert "12 entries" in act("action=cache", "action.clear=remote")


def test_the_verdict_can_blame_the_store(s3, act):
    source, _ = upload_rows(s3, rows=20_000)
    s3.latency = 0.2  # far more than all other work takes, even on a busy machine
    job = ["source=npy", f"source.path={source['path']}", "storage.cache_gb=0", "action=profile"]
    told = " ".join(act(*job, "loader.shuffle=true", "action.seconds=1").split())
    assert "the bottleneck is waiting for the store" in told.lower()
    assert "try loader.shuffle_block=auto" in told


TRAINING = """
import json, os, signal, sys
from pathlib import Path
import torch.distributed as distributed
import pipelines

distributed.init_process_group("gloo")
rank, saved = distributed.get_rank(), Path("state.json")
is_resumed = saved.exists()
distributed.barrier()
loader = pipelines.load(*sys.argv[1:])
if is_resumed:
    loader.load_state_dict(json.loads(saved.read_text()))
for step, batch in enumerate(loader):
    with open(f"seen-{rank}", "a") as seen:
        print(*batch["source"][:, 0].tolist(), file=seen)
    if step == 10 and not is_resumed:
        if rank == 0:
            saved.write_text(json.dumps(loader.state_dict()))
        distributed.barrier()
        os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("block", ["null", pytest.param("auto", marks=pytest.mark.slow)])
def test_a_job_is_killed_on_two_ranks_and_resumed_on_three(s3, block):
    job = [write("train.py", TRAINING), *upload_en_hi(s3), f"loader.shuffle_block={block}"]
    assert torchrun(*job, ranks=2).returncode
    assert json.loads(Path("state.json").read_text())["done"] == 11 * 64
    succeeded(torchrun(*job, ranks=3))
    seen = [int(n) for path in Path().glob("seen-*") for n in path.read_text().split()]
    assert sorted(seen) == list(range(3000))
    assert sum(s3.data_taken()) < 1.05 * 3000 * 1024


@pytest.mark.slow
def test_the_command_runs_under_torchrun(s3):
    assert "3,000 in 1 epoch on 2 ranks" in succeeded(torchrun(ROOT / "run.py", *upload_en_hi(s3)))
