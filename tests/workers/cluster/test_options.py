import os

import pytest

from pipelines import ConfigError
from pipelines.workers.cluster.options import ActorOptions
from tests.support.cluster import counting, on_actors


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_cpu": 2}, 'loader.ray.num_cpu is not an option. Did you mean "num_cpus"'),
        ({"lifetime": "detached"}, "loader.ray.lifetime is not an option"),
        ({"num_cpus": -1}, "loader.ray: .*num_cpus"),
        ({"resources": {"CPU": 1}}, "loader.ray: .*CPU"),
        ({"runtime_env": {"env_vars": {"A": [1]}}}, "loader.ray: .*env_vars"),
        (
            {"runtime_env": {"env_var": {}}},
            'runtime_env.env_var is not an option. Did .*"env_vars"',
        ),
        ({"address": "head:6379"}, "Set RAY_ADDRESS"),
        ({"memory": "2GB"}, 'memory is "2GB".\nGive a number of bytes'),
        ({"patience": "long"}, "loader.ray.patience"),
    ],
)
def test_wrong_options_are_refused_before_the_source_is_read(options, message):
    with pytest.raises(ConfigError, match=message):
        on_actors({"source": {"type": "npy", "path": "absent"}}, ray=options)


@pytest.mark.parametrize(
    ("options", "count"),
    [({}, 3), ({"num_cpus": 0.1}, 30), ({"num_cpus": 0}, 3), ({"resources": {"disk": 2}}, 2)],
)
def test_the_scarcest_resource_decides_how_many_actors_fit(options, count):
    assert ActorOptions(options).actors_within({"CPU": 3, "disk": 5}) == count


@pytest.mark.parametrize(
    "options",
    [
        {"scheduling_strategy": "spread"},
        {"label_selector": {"no key": "a"}},
        {"runtime_env": {"working_dir": "absent"}},
    ],
    ids=str,
)
def test_options_that_ray_refuses_only_for_an_actor_are_named_too(cluster, options):
    with pytest.raises(ConfigError, match=r"(?s)^loader.ray: .*See Ray's options for actors"):
        list(on_actors(counting(1, workers=1), ray=options))


@pytest.mark.parametrize(("workers", "is_told"), [(1, True), (0, False)])
def test_options_for_actors_in_another_mode_get_a_notice(capsys, workers, is_told):
    on_actors(counting(1, workers=workers, mode="thread"))
    assert ("loader.ray is set, but loader.mode is thread" in capsys.readouterr().err) == is_told


def test_a_number_is_a_variables_text(cluster):
    config, options = counting(1, workers=1), {"runtime_env": {"env_vars": {"DEPTH": 3}}}
    with on_actors(config, ray=options, collate=lambda _: os.environ["DEPTH"]) as loader:
        assert list(loader) == ["3"]


def test_the_actors_variables_are_not_printed(act):
    variable = "loader.ray.runtime_env.env_vars.HF_TOKEN=hf_s3cr3t"
    printed = act("source=synthetic", variable, "--cfg", "job")
    assert "HF_TOKEN" in printed
    assert "s3cr3t" not in printed
