from pathlib import Path

import numpy as np
import pytest
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

import pipelines
from pipelines import ConfigError
from tests.helpers import column, python, succeeded, values, write


def test_a_dict_a_dictconfig_and_a_file_give_the_same_loader():
    config = {"source": {"type": "synthetic", "size": 5}, "loader": {"batch_size": 3}}
    path = write("my.yaml", OmegaConf.to_yaml(config))
    for given in (config, OmegaConf.create(config), path, Path(path)):
        assert values(pipelines.build(given)) == [[0, 1, 2], [3, 4]]
    assert values(pipelines.load("loader.batch_size=4", path)) == [[0, 1, 2, 3], [4]]
    assert not GlobalHydra.instance().is_initialized()


def test_a_dict_may_hold_paths_and_refer_to_the_split():
    write("train/a.npy", np.array([7]))
    source = {"type": "npy", "root": Path.cwd(), "path": "${split}/*.npy"}
    assert column(pipelines.build({"source": source}), "data") == [7]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dataset=en_hi loader.worker=8", 'loader.worker is not an option. Did you mean "workers"'),
        ("dataset=en_hi laoder.workers=8", 'Did you mean "loader"'),
        ("dataset=en_hi batch_size=8", 'Did you mean "loader.batch_size"'),
        ("datset=en_hi", 'Did you mean "dataset"'),
        ("dataset=en_hi source.roots=x", 'Did you mean "root"'),
        ("dataset=en_hi sharding.tial=pad", 'Did you mean "tail"'),
        ("dataset=enhi", 'no dataset "enhi". Did you mean "en_hi"'),
        ("en_hi", 'Did you mean "dataset=en_hi"'),
        ("source=tvs", 'no source "tvs". Did you mean "tsv"'),
        ("dataset=images transforms.random_corp.size=3", 'Did you mean "random_crop"'),
        ("dataset=en_hi sharding=contigous", 'Did you mean "contiguous"'),
        (
            "dataset=en_hi loader.batch_size=many",
            "loader.batch_size is 'many', but it should be an integer",
        ),
        ("dataset=en_hi loader.batch_size=0", "greater than 0"),
        ("dataset=en_hi loader.batch_size=true", "should be a number"),
        ("dataset=en_hi loader.workers=0,2", "loader.workers is '0,2'.*--multirun"),
        ("dataset=en_hi loader.mode=threads", "'auto', 'thread', 'process' or 'ray'"),
        ("dataset=images transforms.scale.size=[1,x]", "transforms.scale.size holds 'x'"),
        ("dataset=images transforms.scale=3", "transforms holds 3"),
        ("dataset=en_hi transforms=scale", "transforms.scale.size is required"),
        ("dataset=en_hi source.root=nowhere", "nowhere.* matches no file"),
        ("dataset=images source.path=nowhere", "nowhere matches no file"),
        ("dataset=wiki_passages source.path=", "source.path is empty"),
        ("dataset=en_hi loader.drop_last=true sharding.tail=pad", "only one"),
        ("dataset=en_hi seed=${nothing}", "seed: Interpolation key 'nothing' not found"),
        ("source=tsv", "source.path is required"),
        ("source._target_=no.such.Class", "cannot import"),
        ("seed=1", "no source"),
        ("missing.yaml", "missing.yaml does not exist"),
        ("dataset=en_hi --wrokers", "Unrecognized arguments: --wrokers"),
        ("dataset=en_hi -m", "only on the command line"),
    ],
)
def test_a_bad_config_gets_a_short_message_with_the_fix(arguments, message):
    with pytest.raises(ConfigError, match=f"(?s){message}") as raised:
        pipelines.load(*arguments.split())
    assert str(raised.value).count("\n") <= 2


def test_load_and_build_work_inside_another_hydra_application():
    script = """
import hydra, pipelines
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig

data = {"split": "test", "source": {"type": "synthetic", "size": "${n}"}}
ConfigStore.instance().store("config", {"n": 3, "data": data})
ConfigStore.instance().store("synthetic", {"alien": 1}, group="source")

@hydra.main(config_path=None, config_name="config", version_base="1.3")
def main(config):
    for _ in range(2):
        print(pipelines.load("source=synthetic", "source.size=5").num_samples)
    print(pipelines.build(config.data).num_samples, HydraConfig.get().job.name)
    print(hydra.compose("config").n)

main()
"""
    assert succeeded(python(write("host.py", script))).split() == ["5", "5", "3", "host", "3"]
