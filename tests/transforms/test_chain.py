import numpy as np
import pytest

import pipelines
from pipelines import ConfigError, DataError
from tests.helpers import noise, write
from tests.support.loaders import through


@pytest.mark.parametrize(
    ("transforms", "error", "message"),
    [
        ({"cast": {"dtype": "int8"}}, DataError, "Sample 0.*int8 cannot hold"),
        ({"pad": {"value": -1}}, ConfigError, "transforms.pad.value is -1"),
        ({"select": {"fields": ["idz"]}}, ConfigError, 'Did you mean "ids"'),
        ({"scale": {"size": 4}}, ConfigError, "transforms.scale.fields"),
        ({"normalize": {}}, ConfigError, "to_tensor or cast"),
        ({"pad": {"before": "x"}}, ConfigError, 'no transform "x"'),
        ({"pad": {"before": "pad"}}, ConfigError, "circle"),
        ({"pad": {"onyl": "train"}}, ConfigError, 'Did you mean "only"'),
    ],
)
def test_a_transform_that_cannot_apply_says_why(transforms, error, message):
    with pytest.raises(error, match=message):
        through(transforms, ids=[np.array([300], np.uint16)])


def test_live_transforms_see_arrays_and_a_collate_function_sees_samples():
    write("cat/a.png", noise(8, 8))
    config = {"source": {"type": "images", "path": "."}, "transforms": {"scale": {"size": 4}}}
    loader = pipelines.build(
        config,
        transforms=[lambda sample: {"shape": str(sample["image"].shape)}],
        collate=lambda samples: tuple(sample["shape"] for sample in samples),
    )
    assert list(loader) == [("(4, 4, 3)",)]


def test_a_failing_transform_names_the_sample_and_its_own_line():
    config = {"source": {"type": "npy", "path": write("a.npy", np.array([1, 0]))}}
    loader = pipelines.build(config, transforms=[lambda sample: {"x": 1 // int(sample["data"])}])
    with pytest.raises(DataError, match=r"a\.npy, row 1.*ZeroDivisionError.*test_chain\.py"):
        list(loader)
