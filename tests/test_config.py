import os
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, column, python, succeeded, values, write
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

import pipelines
from pipelines import ConfigError
from pipelines.config.arguments import parse_arguments
from pipelines.config.compose import compose, to_plain


def composed(*arguments):
    return to_plain(compose(parse_arguments(arguments)))


def test_the_public_names_are_these():
    assert sorted(pipelines.__all__) == [
        "ConfigError",
        "Context",
        "DataError",
        "Files",
        "build",
        "decode_image",
        "load",
        "on_fields",
        "register",
        "testing",
    ]


@pytest.mark.parametrize(
    "preset", sorted((ROOT / "conf/dataset").glob("*.yaml")), ids=lambda p: p.stem
)
@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_every_preset_runs_on_sample_data_and_says_so(preset, split, capsys):
    with pipelines.load(
        f"dataset={preset.stem}", f"split={split}", "loader.with_index=true"
    ) as loader:
        indices = next(iter(loader))["_index"].tolist()
    assert (indices == sorted(indices)) == (split != "train" and preset.stem != "translation")
    assert "sample data" in capsys.readouterr().err
    assert not os.listdir()


def test_the_yaml_defaults_are_the_defaults_of_a_dict():
    from pipelines.config.settings import LoaderSettings, ShardingSettings

    config = composed()
    assert LoaderSettings(**config["loader"]) == LoaderSettings()
    del config["sharding"]["type"]
    assert ShardingSettings(**config["sharding"]) == ShardingSettings()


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
    "name",
    [
        "데이터 (1), v=2.tsv",
        "2024_01",
        "007",
        "1.10",
        "true",
        "[a]",
        "it's",
        "a\\",
        "{x}",
        "~x",
        "a:b#c",
    ],
)
def test_a_path_needs_only_the_shells_quoting(name):
    write(name, "a\nx\n")
    assert column(pipelines.load("source=tsv", f"source.path={name}"), "a") == ["x"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[한국어, no,007,1,'a,b',it's]", ["한국어", "no", "007", 1, "a,b", "it's"]),
        ("{id:int64, n: [1,2.5]}", {"id": "int64", "n": [1, 2.5]}),
        ("[ab]*.tsv", "[ab]*.tsv"),
        ("[ab]*[cd]", "[ab]*[cd]"),
        (",", ","),
        ("", ""),
        ("'quoted'", "quoted"),
        ("1e-3", 0.001),
        ("null", None),
        ("${split}/x", "train/x"),
    ],
)
def test_values_mean_what_they_look_like(text, value):
    assert composed(f"source.option={text}")["source"]["option"] == value


def test_yaml_keeps_language_codes_and_padded_numbers_as_text():
    write("007", "en\tno\nyes\tja\n")
    text = "source: {type: tsv, path: 007, columns: [no]}\nloader: {shuffle: no, batch_size: 1_000}"
    assert list(pipelines.build(write("my.yaml", text))) == [{"no": ["ja"]}]


def test_a_group_on_the_command_line_beats_presets_and_files():
    write("config.yaml", "source: {type: npy, path: x}\nsharding: {type: none, tail: pad}")
    config = composed("config.yaml", "source=synthetic", "sharding=contiguous")
    assert config["source"] == {"type": "synthetic", "size": 1000, "delay": 0.0}
    assert (config["sharding"]["type"], config["sharding"]["tail"]) == ("contiguous", "pad")
    assert composed("config.yaml", "source=npy")["source"]["path"] == "x"
    with pytest.raises(ConfigError, match="each name a source"):
        composed("config.yaml", "dataset=images")
    config = composed("dataset=images", "source=synthetic", "transforms=null")
    assert (config["source"]["type"], config["transforms"]) == ("synthetic", {})


def test_a_file_can_build_on_a_preset_and_on_its_neighbours():
    write("c/common.yaml", "seed: 5")
    write("c/plugins/x.yaml", "")
    write(
        "c/my.yml", "defaults: [{dataset: images}, common, _self_]\ntransforms: {scale: {size: 9}}"
    )
    config = composed("c/my.yml", "transforms.random_crop=null", "plugins=[]")
    assert (config["seed"], config["loader"]["shuffle"]) == (5, "auto")
    assert config["transforms"]["scale"] == {"size": 9}
    assert config["transforms"]["random_crop"] is None
    assert composed("c/my.yml", "dataset=en_hi")["source"]["type"] == "npy"


def test_a_users_config_wins_over_a_built_in_one_of_the_same_name():
    write("c/dataset/images.yaml", "# @package _global_\nsource: {type: synthetic, size: 2}")
    write("c/experiment/big.yaml", "# @package _global_\nsource: {size: 3}")
    assert values(pipelines.load("dataset=images", "--config-dir", "c")) == [[0, 1]]
    assert values(pipelines.load("-cd", "c", "dataset=images", "+experiment=big")) == [[0, 1, 2]]


def test_transforms_are_added_without_a_plus():
    assert composed("transforms=pad")["transforms"] == {"pad": {}}
    assert composed("transforms=[pad,to_tensor]")["transforms"] == {"pad": {}, "to_tensor": {}}
    added = composed("dataset=images", "transforms.normalize={}", "~transforms.scale")
    assert list(added["transforms"]) == ["random_crop", "center_crop", "to_tensor", "normalize"]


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
        ("dataset=en_hi loader.mode=threads", "'auto', 'thread' or 'process'"),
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


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source:\n  path: *.npy", r"my\.yaml, line 2"),
        ("seed: 1\nseed: 2", 'line 2: "seed" appears twice'),
        ("- a", "holds no keys"),
        ("dataset: images", "defaults"),
        ("defaults: [nothing]", "nothing"),
    ],
)
def test_a_bad_file_is_named(text, message):
    with pytest.raises(ConfigError, match=message):
        pipelines.build(write("my.yaml", text))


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
