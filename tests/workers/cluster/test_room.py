import math

import pytest

from pipelines import ConfigError
from pipelines.workers.cluster import room, team, waiting
from pipelines.workers.cluster.connection import connect
from tests.helpers import column
from tests.support.cluster import batches_of_all, counting, on_actors, until, with_maker

RANK_OF_TWO = {"sharding": {"rank": 0, "world_size": 2}}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(team, "_SECONDS_BETWEEN_LOOKS", 0.2)
    monkeypatch.setattr(waiting, "_SECONDS_BEFORE_TELLING", 0.0)


def test_no_room_for_any_actor_is_an_error(cluster, impatient, capfd):
    message = r"in 1 s. Each needs 3 CPU on one node, .* 3 of 4 CPU free, but no .*\nAdd a node"
    with on_actors(counting(8, workers=1), transforms=[with_maker]) as other:
        actors = batches_of_all(other, 1)
        with pytest.raises(ConfigError, match=message):
            list(on_actors(counting(8), ray={"num_cpus": 3, "patience": 1}))
        assert batches_of_all(other, 1) == actors
    assert "No Ray actor has started yet" in capfd.readouterr().err


def test_a_loader_makes_do_with_fewer_actors_and_shares_them_with_another(
    cluster, impatient, capfd
):
    config, told = counting(40, workers=3), []
    with on_actors(config, ray={"num_cpus": 2}, transforms=[with_maker]) as training:

        def has_told():
            assert column(training, "value") == list(range(40))
            told.append(capfd.readouterr().err)
            return "of 3 Ray actors have started so far. Each needs 2 CPU" in "".join(told)

        until(has_told)
        batches_of_all(training, 2)
        batches = iter(training)
        first = next(batches)
        with on_actors(config, ray={"num_cpus": 2}) as validation:
            assert column(validation, "value") == list(range(40))
            assert column([first, *batches], "value") == list(range(40))
    assert "so they take turns" in capfd.readouterr().err


def test_auto_takes_a_ranks_share_of_the_cluster_as_it_grows_and_shrinks(cluster, impatient):
    config = counting(40, workers="auto") | RANK_OF_TWO
    with on_actors(config, ray={"num_cpus": 2}, transforms=[with_maker]) as loader:
        list(loader)
        assert loader.stats()["workers"] == 1
        cluster.add("large", cpus=4)
        batches_of_all(loader, 2)
        assert loader.stats()["workers"] == 2
        cluster.remove("large")
        until(lambda: len(list(loader)) == 5 and loader.stats()["workers"] == 1)


@pytest.mark.slow
def test_actors_that_start_again_are_counted_for_the_ranks_of_that_time(cluster, monkeypatch):
    with on_actors(counting(8, workers="auto"), ray={"num_cpus": 2}) as loader:
        for ranks, actors in (("1", 2), ("2", 1)):
            monkeypatch.setenv("RANK", "0")
            monkeypatch.setenv("WORLD_SIZE", ranks)
            list(loader)
            assert loader.stats()["workers"] == actors
            loader.close()


def sizes_of(*loaders):
    return [each._executor.team.size for each in loaders]


def test_a_loader_that_rests_gives_back_all_but_one_actor(cluster, impatient, monkeypatch):
    training, validation = (on_actors(counting(8, workers="auto")) for _ in range(2))
    with training, validation:
        list(training)
        assert sizes_of(training, validation) == [4, 0]
        assert column(validation, "value") == list(range(8))
        assert sizes_of(training, validation) == [2, 2]
        monkeypatch.setattr(room, "_SECONDS_BEFORE_TAKING_BACK", 0.0)
        until(lambda: list(training) and sizes_of(training, validation) == [3, 1])
        monkeypatch.setattr(team, "_SECONDS_BETWEEN_LOOKS", 600.0)
        validation._executor.team._next_look = 0.0
        assert column(validation, "value") == list(range(8))
        assert sizes_of(training, validation) == [3, 1]


def test_the_actors_that_run_are_kept_when_a_loader_shrinks(cluster):
    with on_actors(counting(40, workers=2), transforms=[with_maker]) as loader:
        batches_of_all(loader, 2)
        own = loader._executor.team
        running = own._actors[1]
        own._remove(own._actors[0])
        own._start(0)
        own.room.size = 1
        own._shed_surplus()
        assert (own._actors, running.seat) == ({0: running}, 0)
        assert column(loader, "value") == list(range(40))


def test_loaders_that_just_fit_leave_each_other_alone(cluster, impatient, capfd):
    config, large = counting(8, workers=1), {"num_cpus": 2}
    with on_actors(config, ray=large, transforms=[with_maker]) as training:
        actors = batches_of_all(training, 1)
        with on_actors(config, ray=large) as validation:
            list(validation)
            assert batches_of_all(training, 1) == actors
    assert "take turns" not in capfd.readouterr().err


@pytest.mark.parametrize(("cpus", "workers", "sizes"), [(1, "auto", [1, 1]), (2, 3, [0, 1])])
def test_a_ranks_loaders_together_keep_to_its_share(cluster, impatient, cpus, workers, sizes):
    """The other rank has yet to start, and its room must be there when it does."""
    import ray

    config = counting(8, workers=workers) | RANK_OF_TWO
    training, validation = (on_actors(config, ray={"num_cpus": cpus}) for _ in range(2))
    with training, validation:
        first = column(training, "value")
        assert column(validation, "value") == first
        assert sizes_of(training, validation) == sizes
        assert column(training, "value") == first
        assert sum(sizes_of(training, validation)) == sum(sizes)
        until(lambda: ray.available_resources().get("CPU") == 2)


def test_the_wait_for_a_turn_does_not_use_up_the_patience_for_a_start(cluster, monkeypatch):
    monkeypatch.setattr(team, "_SECONDS_BETWEEN_LOOKS", 600.0)
    config = counting(8, workers=1) | RANK_OF_TWO
    training, validation = (on_actors(config, ray={"num_cpus": 2}) for _ in range(2))
    own = validation._executor.team
    with training, own.kept():
        list(training)
        own.load(None)
        for sizes in ([1, 0], [0, 1]):
            own.attend(0)
            assert sizes_of(training, validation) == sizes
            own._next_look = 1.0
        assert training.stats()["mode_reason"] == "0 running"


@pytest.fixture
def other_job(cluster):
    """It holds one of the two nodes."""
    import ray

    class Holder:
        def started(self):
            return True

    connect()
    holder = ray.remote(num_cpus=2)(Holder).remote()
    ray.get(holder.started.remote())
    until(lambda: ray.available_resources().get("CPU") == 2)
    yield
    ray.kill(holder)


def test_auto_leaves_other_ranks_a_part_of_what_another_job_has_left(other_job, monkeypatch):
    monkeypatch.setattr(room, "_SECONDS_FOR_ALL_RANKS_TO_START", math.inf)
    monkeypatch.setattr(team, "_SECONDS_BETWEEN_LOOKS", 600.0)
    with on_actors(counting(8, workers="auto") | RANK_OF_TWO) as loader:
        list(loader)
        assert sizes_of(loader) == [1]
        monkeypatch.setattr(room, "_SECONDS_FOR_ALL_RANKS_TO_START", 0.0)
        loader._executor.team._next_look = 0.0
        list(loader)
        assert sizes_of(loader) == [2]


@pytest.mark.slow
def test_loaders_share_the_room_that_another_job_leaves(other_job, impatient):
    config, large = counting(8, workers=1), {"num_cpus": 2}
    validation = on_actors(config, ray=large | {"patience": 20})
    with on_actors(config, ray=large) as training, validation:
        list(training)
        assert column(validation, "value") == list(range(8))
        assert sizes_of(training, validation) == [0, 1]
