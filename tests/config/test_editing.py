import copy
import itertools
from dataclasses import dataclass, field

import numpy as np
import pytest
from omegaconf import OmegaConf

import pipelines
from pipelines import ConfigError
from pipelines.config.plain import read_config
from tests.helpers import column, values, write

CONFIG = {
    "source": {"type": "synthetic", "size": 4},
    "transforms": {"pad": {}},
    "loader": {"batch_size": 3},
}


@pytest.mark.parametrize(
    "overrides",
    [
        "loader.batch_size=2 +seed=3 ++split=007",
        "source=tsv source.path=a,b.tsv source.names=[no,007]",
        "source=synthetic sharding=contiguous",
        "transforms=images transforms.random_crop.size=9 loader=training",
        "dataset=en_hi source=en_hi split=test",
        "~loader.batch_size transforms.pad=null",
    ],
)
def test_overrides_do_to_a_dict_and_a_node_what_they_do_to_a_file(overrides):
    expected = read_config(write("my.yaml", OmegaConf.to_yaml(CONFIG)), overrides.split())
    before = copy.deepcopy(CONFIG)
    for given in (CONFIG, OmegaConf.create({"data": CONFIG}).data):
        plain = read_config(given, overrides.split())
        for key in ("source", "transforms", "split"):
            assert plain[key] == expected[key]
        assert plain["loader"].get("batch_size", 32) == expected["loader"].get("batch_size", 32)
        assert plain["loader"].items() <= expected["loader"].items()
        assert given == before


@pytest.mark.parametrize("reference", ["${..split}", "${data.split}", "${stage}"])
@pytest.mark.parametrize("subset", [None, {"splits": {"val": 1.0}}])
def test_the_split_reaches_paths_however_they_refer_to_it(reference, subset):
    write("d/train.npy", np.array([1]))
    write("d/val.npy", np.array([2]))
    source = {"type": "npy", "path": f"${{folder}}/{reference}.npy"}
    data = {"split": "${stage}", "source": source, "subset": subset}
    application = OmegaConf.create({"folder": "d", "stage": "train", "other": "???", "data": data})
    OmegaConf.set_struct(application, True)
    OmegaConf.set_readonly(application, True)
    before = OmegaConf.to_yaml(application)
    assert column(pipelines.build(application.data, "split=val"), "data") == [1 if subset else 2]
    assert OmegaConf.to_yaml(application) == before


@pytest.mark.parametrize(("own", "expected"), [("train", "val"), ("2014", "2014")])
def test_an_applications_split_follows_if_it_is_the_same_as_the_nodes(own, expected):
    application = OmegaConf.create({"split": own, "data": {"cache_dir": "${split}"}})
    assert read_config(application.data, ["split=val"])["cache_dir"] == expected


def test_a_node_may_refer_to_its_split_as_a_file_does():
    application = OmegaConf.create({"all": [{"cache_dir": "${split}"}]})
    OmegaConf.set_readonly(application, True)
    assert read_config(application.all[0], ["split=val"])["cache_dir"] == "val"


def test_an_override_leaves_the_section_that_a_node_refers_to_alone():
    application = OmegaConf.create(
        {"usual": {"batch_size": 3}, "data": {**CONFIG, "loader": "${usual}"}}
    )
    assert values(pipelines.build(application.data, "loader.batch_size=2")) == [[0, 1], [2, 3]]
    assert application.usual.batch_size == 3


def test_a_resolver_that_caches_gives_every_loader_the_applications_value():
    counter = itertools.count(5)
    OmegaConf.register_new_resolver("drawn", lambda: next(counter), use_cache=True, replace=True)
    application = OmegaConf.create({"data": {"seed": "${drawn:}"}})
    seeds = [read_config(application.data)["seed"] for _ in range(2)]
    assert [*seeds, application.data.seed] == [5, 5, 5]


def test_a_structured_config_takes_any_override():
    @dataclass
    class Data:
        source: dict = field(default_factory=lambda: dict(CONFIG["source"]))

    assert values(pipelines.build(OmegaConf.structured(Data), "loader.batch_size=3"))[1] == [3]


def test_objects_go_with_overrides_in_build_and_load():
    objects = {
        "source": [{"n": 1}, {"n": 2}],
        "transforms": [lambda sample: {"n": -sample["n"]}],
        "collate": lambda samples: [int(each["n"]) for each in samples],
    }
    quick = ("loader.batch_size=1", "loader.workers=0")
    assert list(pipelines.build(None, *quick, **objects)) == [[-1], [-2]]
    assert list(pipelines.load(*quick, **objects)) == [[-1], [-2]]
    assert values(pipelines.build(config=CONFIG)) == [[0, 1, 2], [3]]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("loader.worker=1", 'Did you mean "workers"'),
        ("dataset=images", "The config and dataset=images each name a source"),
        ("-m", "only on the command line"),
        ("val", "neither KEY=VALUE nor a YAML file. See --help"),
        ("inspect", 'Did you mean "action=inspect"'),
        ("imagenat", 'Did you mean "dataset=imagenet"'),
        (".", "run: pipelines init . > my.yaml"),
        ("--batch-size", "as in loader.batch_size=8"),
        ("out=a.png", 'Did you mean "action.out"'),
        ("storage.cache_dir=a", 'Did you mean "cache_dir"'),
        ("transforms.resize.size=3", "Choose from: .* scale, "),
        ([1, 2], "source=OBJECT"),
    ],
)
def test_a_bad_override_is_refused(override, message):
    with pytest.raises(ConfigError, match=message):
        pipelines.build(CONFIG, override)
