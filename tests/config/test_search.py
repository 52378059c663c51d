import pytest

import pipelines
from pipelines import ConfigError
from tests.helpers import values, write
from tests.support.loaders import composed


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
