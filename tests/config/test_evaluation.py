import numpy as np
import pytest
from omegaconf import OmegaConf

import pipelines
from pipelines import ConfigError
from pipelines.config.plain import read_config
from pipelines.config.transform_order import transforms_in_order
from tests.helpers import column, noise, values, write

NUMBERS = {"source": {"type": "synthetic", "size": 6}, "loader": {"batch_size": 2}}
PICTURES = {
    "scale": {"size": 8},
    "random_crop": {"size": 4},
    "random_flip": {},
    "to_tensor": {},
}


@pytest.fixture(params=["dict", "node", "file"])
def as_given(request):
    """A config in each of the forms that `build` takes."""
    return {
        "dict": lambda config: config,
        "node": lambda config: OmegaConf.create({"data": config}).data,
        "file": lambda config: write("my.yaml", OmegaConf.to_yaml(config)),
    }[request.param]


@pytest.mark.parametrize(
    ("overrides", "size"),
    [
        ("", 2),
        ("split=val", 5),
        ("split=test loader.batch_size=3", 3),
        ("split=val loader={batch_size:3}", 3),
        ("split=val eval.loader.batch_size=4 loader.batch_size=3", 4),
        ("eval.loader.batch_size=4", 2),
        ("split=val eval=null", 2),
        ("split=val ~eval", 2),
        ("split=val ~loader.batch_size", 6),
        ("split=val loader=default", 6),
    ],
)
def test_eval_wins_over_the_config_and_overrides_win_over_eval(as_given, overrides, size):
    config = as_given({**NUMBERS, "eval": {"loader": {"batch_size": 5}}})
    assert len(values(pipelines.build(config, *overrides.split()))[0]) == size


@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"laoder": {}}, 'eval.laoder is not an option. Did you mean "loader"'),
        ({"batch_size": 3}, 'Did you mean "eval.loader.batch_size"'),
        ({"loader": {"batchsize": 3}}, 'eval.loader.batchsize .* Did you mean "batch_size"'),
        ({"loader": {"batch_size": "many"}}, "eval.loader.batch_size is 'many'"),
        ({"source": {"sise": 3}}, 'eval.source.sise .* Did you mean "size"'),
        ({"source": {"type": "tvs"}}, 'eval.source: .* Did you mean "tsv"'),
        ({"source": {"type": "mix", "sources": {"a": {"type": "npy", "pth": 1}}}}, "a.pth is not"),
        ({"sharding": {"tial": "pad"}}, 'Did you mean "tail"'),
        ({"sharding": {"tail": "padd"}}, "eval.sharding.tail is 'padd'"),
        ({"subset": {"limt": 1}}, 'Did you mean "limit"'),
        ({"transforms": {"random_corp": None}}, 'to remove. Did you mean "random_crop"'),
        ({"transforms": {"centre_crop": {"size": 1}}}, 'Did you mean "center_crop"'),
        ({"transforms": {"scale": {"sise": 1}}}, "eval.transforms.scale.sise is not"),
        ({"transforms": {"pad": {"before": "scael"}}}, 'Did you mean "scale"'),
        ({"transforms": {"own": {"_target_": "no.such"}}}, "cannot import"),
        ({"seed": "${sede}"}, "eval.seed: Interpolation key 'sede' not found"),
        ({"split": "test"}, "eval.split cannot differ"),
        (True, "eval is True"),
    ],
)
def test_a_typo_in_eval_is_refused_in_every_split(section, message, split):
    with pytest.raises(ConfigError, match=message):
        pipelines.build({**NUMBERS, "transforms": PICTURES, "eval": section}, f"split={split}")


def test_only_evaluation_needs_its_files_and_its_missing_values():
    config = {**NUMBERS, "eval": {"source": {"type": "npy", "path": "???"}}}
    assert pipelines.build(config).num_samples == 6
    with pytest.raises(ConfigError, match=r"source\.path is required"):
        pipelines.build(config, "split=val")
    path = write("val.npy", np.array([7, 8]))
    assert column(pipelines.build(config, "split=val", f"source.path={path}"), "data") == [7, 8]


@pytest.mark.parametrize(
    ("steps", "overrides", "expected"),
    [
        ({"random_flip": None}, [], "scale random_crop to_tensor"),
        (None, [], ""),
        ({"pad": {}}, [], "scale random_crop random_flip to_tensor pad"),
        ({"pad": {"before": "scale"}}, [], "pad scale random_crop random_flip to_tensor"),
        ({"random_crop": None, "center_crop": {}}, [], "scale center_crop random_flip to_tensor"),
        ({"center_crop": {}, "random_crop": None}, [], "scale center_crop random_flip to_tensor"),
        ({"random_crop": None}, ["transforms.random_crop.size=2"], "scale random_flip to_tensor"),
        ({"random_crop": None}, ["~transforms.random_crop"], "scale random_flip to_tensor"),
        ({"scale": {"size": 9}}, ["transforms.scale=null"], "random_crop random_flip to_tensor"),
        ({"pad": {}}, ["transforms=null"], ""),
    ],
)
def test_the_order_of_transforms_in_evaluation(as_given, steps, overrides, expected):
    config = as_given({"transforms": PICTURES, "eval": {"transforms": steps}})
    sections = read_config(config, ["split=val", *overrides])["transforms"]
    assert [name for name, _, runs in transforms_in_order(sections, "val") if runs] == (
        expected.split()
    )


@pytest.mark.parametrize(
    "steps",
    [
        {"random_crop": {"type": "center_crop"}},
        {"random_crop": None, "center_crop": {"size": "${transforms.random_crop.size}"}},
    ],
)
def test_a_centre_crop_takes_the_place_of_the_training_crop(steps):
    picture = noise(8, 8)
    write("pictures/cat/a.png", picture)
    config = {
        "source": {"type": "images", "path": "pictures"},
        "transforms": {"random_crop": {"size": 6, "only": "train"}},
        "eval": {"transforms": steps},
    }
    [batch] = pipelines.build(config, "split=val", "transforms.random_crop.size=4")
    assert np.array_equal(batch["image"][0], picture[2:6, 2:6])


def test_another_type_keeps_only_the_options_that_it_has():
    config = {
        "source": {"type": "tsv", "path": "${split}.txt", "names": ["a"]},
        "sharding": {"type": "contiguous", "tail": "pad"},
        "eval": {"source": {"type": "text"}, "sharding": {"type": "none"}},
    }
    plain = read_config(config, ["split=val"])
    assert plain["source"] == {"type": "text", "path": "val.txt"}
    assert plain["sharding"] == {"type": "none", "tail": "pad"}


def test_interpolations_follow_eval_and_eval_sees_the_values_that_it_replaces():
    config = {
        "cache_dir": "a",
        "transforms": {"scale": {"size": 8}, "center_crop": "${.scale}"},
        "loader": {"batch_size": 2, "prefetch": "${.batch_size}", "workers": 7},
        "eval": {
            "cache_dir": r"\${kept}",
            "loader": {"batch_size": "${...loader.workers}", "workers": 1},
            "transforms": {"center_crop": {"size": 4}},
        },
    }
    plain = read_config(config, ["split=val"])
    assert plain["loader"] == {"batch_size": 7, "prefetch": 7, "workers": 1}
    assert plain["transforms"] == {"scale": {"size": 8}, "center_crop": {"size": 4}}
    assert plain["cache_dir"] == "${kept}"


def test_eval_cannot_cut_the_splits_anew():
    config = {**NUMBERS, "subset": {"splits": {"train": 0.5, "val": 0.5}}}
    assert (
        pipelines.build({**config, "eval": {"subset": {"limit": 2}}}, "split=val").num_samples == 2
    )
    with pytest.raises(ConfigError, match=r"eval\.subset\.seed would cut the splits anew"):
        pipelines.build({**config, "eval": {"subset": {"seed": 1}}})


def test_a_config_group_may_be_called_eval():
    write("c/eval/small.yaml", "# @package _global_\nsource: {size: 2}")
    write("c/eval/large.yaml", "loader: {batch_size: 3}")
    path = write("c/my.yaml", "source: {type: synthetic, size: 4}")
    assert values(pipelines.load(path, "+eval=small")) == [[0, 1]]
    assert values(pipelines.load(path, "+eval=large", "split=val")) == [[0, 1, 2], [3]]
