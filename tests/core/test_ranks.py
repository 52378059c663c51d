import pytest

from pipelines import ConfigError
from tests.helpers import numbers, values


def test_the_rank_is_found_at_use_not_at_building(monkeypatch):
    loader = numbers(16, batch_size=2)
    assert len(loader) == 8
    loader.seek(0, 2)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert (len(loader), values(loader)) == (4, [[10, 11], [14, 15]])
    assert len(numbers(16, batch_size=2, sharding={"rank": 0, "world_size": 1})) == 8


@pytest.mark.parametrize("place", [{"rank": 2, "world_size": 2}, {"world_size": 2}, {"rank": 1}])
def test_an_impossible_rank_is_refused(place):
    with pytest.raises(ConfigError, match=r"sharding\.rank"):
        len(numbers(8, sharding=place))


@pytest.mark.parametrize(
    ("variables", "sharding", "samples", "notices"),
    [
        ("SLURM_PROCID=1 SLURM_NTASKS=2", None, 8, 1),
        ("SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_JOB_ID=7 SLURM_STEP_ID=0", None, 8, 1),
        ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2", None, 8, 1),
        ("PMI_RANK=1 PMI_SIZE=2", None, 8, 1),
        ("SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_JOB_ID=7", None, 8, 0),
        ("SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=1", None, 8, 0),
        ("SLURM_PROCID=1 SLURM_NTASKS=2", {"world_size": 1}, 8, 0),
        ("SLURM_PROCID=1 SLURM_NTASKS=2 RANK=1 WORLD_SIZE=2", None, 4, 0),
    ],
)
def test_tasks_without_a_process_group_are_told_that_each_gets_all(
    variables, sharding, samples, notices, monkeypatch, capsys
):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    loader = numbers(8, batch_size=1, sharding=sharding)
    assert [len(values(loader)) for _ in range(2)] == [samples] * 2
    assert capsys.readouterr().err.count("each gets all the data") == notices
