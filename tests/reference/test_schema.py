from pathlib import Path
from typing import Literal

import jsonschema
import numpy as np
import pytest
import yaml

import pipelines
from pipelines import ConfigError, register
from pipelines.cli import actions  # noqa: F401  (importing registers them)
from pipelines.components.discovery import import_plugins
from pipelines.reference.schema import config_schema


@pytest.fixture(scope="module")
def validator():
    import_plugins([])
    schema = config_schema()
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def complaints(validator, text):
    errors = validator.iter_errors(yaml.safe_load(text))
    return {".".join(map(str, error.absolute_path)) for error in errors}


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("batch_size: 3", ""),
        ("loader: {bach_size: 3}", "loader"),
        ("loader: {batch_size: many}", "loader.batch_size"),
        ("loader: {batch_size: 0}", "loader.batch_size"),
        ("loader: {mode: threads}", "loader.mode"),
        ("subset: {splits: {train: 2}}", "subset.splits.train"),
        ("storage: {cache_gb: much}", "storage.cache_gb"),
        ("sharding: {tail: odd}", "sharding.tail"),
        ("sharding: {type: none, shards: 2}", "sharding"),
        ("source: {type: imagez}", "source.type"),
        ("source: {type: npy, columns: [a]}", "source"),
        ("source: {type: mix, sources: {a: {type: npy, unit: rows}}}", "source.sources.a.unit"),
        ("source: {type: mix, sources: {}, stages: [{from: 3}]}", "source.stages.0"),
        ("decode: {image: {colour: gray}}", "decode.image"),
        ("decode: {photo: {}}", "decode.photo"),
        ("decode: {a: {type: lookup, source: {type: tsv, pth: x}}}", "decode.a.source"),
        ("transforms: {scale: {size: [1, 2, 3]}}", "transforms.scale.size"),
        ("transforms: {scale: {only: test}}", "transforms.scale.only"),
        ("transforms: {sclae: {size: 3}}", "transforms.sclae"),
        ("transforms: {mirror: {type: random_flip, size: 3}}", "transforms.mirror"),
        (
            "transforms: {views: {a: {transforms: {pad: {x: 1}}}}}",
            "transforms.views.a.transforms.pad",
        ),
        ("collate: {type: causal_lm, flat: true}", "collate"),
        ("eval: {loader: {batch_size: many}}", "eval.loader.batch_size"),
    ],
)
def test_it_points_at_what_the_loader_refuses(text, place, validator):
    assert complaints(validator, text) == {place}
    with pytest.raises(ConfigError):
        pipelines.build({"source": {"type": "synthetic"}} | yaml.safe_load(text))


@pytest.mark.parametrize(
    "text",
    [
        "{}",
        "loader: {batch_size: '${size}', device: null}",
        "loader: '${other}'",
        "source: {type: npy, path: '???', window: '???'}",
        "source: {type: npy, path: 2024}",
        "source: {path: of_a_preset}",
        "source: {_target_: my.Dataset, anything: 1}",
        "source: {type: npy, _target_: my.Dataset, anything: 1}",
        "{plugins: [mine.py], source: {type: mine, anything: 1}, transforms: {own: {}}}",
        "{defaults: [base], transforms: {mirror: {p: 0}}}",
        "transforms: {scale: null, mirror: null, cache: {}}",
        "transforms: {scale: {type: random_flip, p: 1}, pad: {_target_: my.f, input: pil}}",
        "transforms: {scale: {size: ['${height}', 3]}}",
        "eval: {transforms: {mirror: {p: 0}}, source: {stride: 96}}",
    ],
)
def test_it_accepts_parts_of_configs_and_other_peoples_components(text, validator):
    assert complaints(validator, text) == set()


def test_it_offers_the_values_of_a_choice(validator):
    options = validator.schema["definitions"]["loader"]["properties"]
    assert options["shuffle"]["examples"] == [True, False, "auto"]
    assert options["on_error"]["examples"] == ["raise", "skip"]


def test_a_plugin_is_checked_by_its_annotations_whatever_they_are(own_registry):
    @register.source("my/odd one")
    def odd(kind: Literal["a", "b"], folder: Path, array: np.ndarray = None, untyped=object):
        """Odd.

        Parameters
        ----------
        kind : str
            Which of them.
        """

    schema = config_schema()
    options = schema["definitions"]["source.my/odd one"]["properties"]
    assert options["kind"]["description"] == "Which of them."
    validator = jsonschema.Draft7Validator(schema)
    assert not complaints(validator, "source: {type: my/odd one, folder: x, array: 1, untyped: 2}")
    assert complaints(validator, "source: {type: my/odd one, kind: c}") == {"source.kind"}
