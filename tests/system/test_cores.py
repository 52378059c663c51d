import os

import pytest

from pipelines.system import cores
from tests.helpers import write


@pytest.mark.parametrize(
    ("affinity", "ranks", "files", "expected"),
    [
        (64, 1, {}, 64),
        (8, 1, {}, 8),
        (64, 8, {}, 8),
        (16, 8, {}, 2),
        (64, 1, {"cpu.max": "max 100000"}, 64),
        (64, 2, {"cpu.max": "800000 100000"}, 4),
        (64, 1, {"job/cpu.max": "250000 100000", "job/task/cpu.max": "max 100000"}, 3),
        (64, 1, {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        (64, 1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_cores_respect_affinity_quotas_and_neighbours(
    affinity, ranks, files, expected, tmp_path, monkeypatch
):
    for name, text in {**files, "own": "0::/job/task\n"}.items():
        write(name, text)
    monkeypatch.setattr(cores, "_CGROUP", tmp_path)
    monkeypatch.setattr(cores, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(affinity), raising=False)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    assert cores.usable_cores() == expected


@pytest.mark.parametrize(
    ("variable", "launchers", "files", "expected"),
    [
        ("LOCAL_WORLD_SIZE=8", 16, {}, 2),
        ("LOCAL_WORLD_SIZE=8", 128, {}, 16),
        ("SLURM_NTASKS_PER_NODE=8", 16, {}, 16),
        ("SLURM_STEP_TASKS_PER_NODE=4(x2),3", 128, {"job/cpuset.cpus.effective": "0-7,64-71\n"}, 4),
        ("SLURM_STEP_TASKS_PER_NODE=4", 128, {"job/cpuset.cpus.effective": "0-63\n"}, 16),
        ("OMPI_COMM_WORLD_LOCAL_SIZE=2", 128, {"cpuset/old/cpuset.effective_cpus": "0,2-16"}, 8),
    ],
)
def test_ranks_share_their_cores_unless_each_is_pinned_to_its_own(
    variable, launchers, files, expected, tmp_path, monkeypatch
):
    """Each rank may use 16 cores of 128."""
    for name, text in {**files, "own": "3:cpuset:/old\n0::/job/task\n"}.items():
        write(name, text)
    monkeypatch.setattr(cores, "_CGROUP", tmp_path)
    monkeypatch.setattr(cores, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(
        os, "sched_getaffinity", lambda pid: range(launchers if pid else 16), raising=False
    )
    monkeypatch.setenv(*variable.split("="))
    assert cores.usable_cores() == expected
