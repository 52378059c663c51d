from pathlib import Path

import numpy as np
import pytest

import pipelines
from tests.helpers import assert_same_batches, column, loader_of, noise, python, succeeded, write
from tests.support.cached_pictures import CHAIN, epochs, stored, uncached

pytestmark = pytest.mark.usefixtures("pictures")


@pytest.mark.parametrize(
    "change",
    [
        lambda: write("d/images/2.png", noise(32, 40, 99)),
        lambda: write("d/masks/2.png", np.zeros((32, 40), np.uint8)),
        lambda: write("d/labels/2.txt", "b"),
    ],
)
def test_changed_data_is_never_served_stale_and_replaces_its_entry(change, cache):
    epochs()
    change()
    assert_same_batches(epochs(), uncached())
    assert stored(cache)


def test_only_the_steps_before_it_make_a_new_entry(opened):
    epochs()
    epochs({**CHAIN, "random_crop": {"size": 8}}, seed=5)
    assert len(opened) == 6
    other = {**CHAIN, "scale": {"size": 24}}
    assert_same_batches(epochs(other), uncached(other))


READER = """
from pipelines import register

@register.source("lines")
class Lines:
    def __init__(self, path: str):
        self.lines = open(path).read().split()
    def __len__(self):
        return len(self.lines)
    def read(self, indices):
        return {{"line": [self.lines[at] + "{suffix}" for at in indices]}}
"""


def test_a_plugins_entry_follows_its_code_and_the_files_that_its_options_name():
    def lines(text, suffix):
        if text:
            write("lines.txt", text)
        write("reader.py", READER.format(suffix=suffix))
        script = "import pipelines, sys; print(list(pipelines.load(*sys.argv[1:])))"
        arguments = "plugins=reader.py source=lines source.path=lines.txt transforms=cache"
        return succeeded(python("-B", "-c", script, *arguments.split())).strip()

    assert lines("a b", "!") == "[{'line': ['a!', 'b!']}]"
    assert lines("c d", "!") == "[{'line': ['c!', 'd!']}]"
    assert lines(None, "?") == "[{'line': ['c?', 'd?']}]"


def entries(cache):
    return sorted(path.name for path in (cache / "steps").iterdir())


def test_a_column_is_not_the_folder_of_the_same_name(cache):
    source = {"type": "jsonl", "path": write("a.jsonl", '{"output": 1}'), "columns": ["output"]}
    list(loader_of(source, {"cache": {}}))
    before = entries(cache)
    write("output/checkpoint.pt", "weights")
    list(loader_of(source, {"cache": {}}))
    assert entries(cache) == before


def test_arrays_of_another_length_or_content_are_not_served_under_the_same_key(cache):
    for values in ([1, 2], [3], [4]):
        config = {"transforms": {"cache": {"key": "k"}}, "loader": {"workers": 0}}
        assert column(pipelines.build(config, source={"x": np.array(values)}), "x") == values


def scaled(sample, model_name):
    return {"value": sample["value"] * int(Path(model_name, "factor").read_text())}


def test_a_folder_under_any_other_option_counts(cache):
    transforms = {"scaled": {"_target_": f"{__name__}.scaled", "model_name": "model"}, "cache": {}}
    for factor in (2, 300):
        write("model/factor", str(factor))
        assert column(loader_of({"type": "synthetic", "size": 2}, transforms), "value") == [
            0,
            factor,
        ]
