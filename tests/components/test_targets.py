import pytest
import torch

import pipelines
from pipelines import ConfigError
from tests.helpers import assert_same_batches, cli, loader_of, noise, succeeded, write


def test_targets_in_yaml_may_nest_and_the_command_line_reports_tuples():
    for name in ("cat/1", "dog/1", "dog/2"):
        write(f"pets/{name}.png", noise(12, 16))
    config = """
source:
  _target_: torchvision.datasets.ImageFolder
  root: pets
  transform:
    _target_: torchvision.transforms.Compose
    transforms:
      - {_target_: torchvision.transforms.RandomCrop, _args_: [8]}
      - {_target_: torchvision.transforms.ToTensor}
"""
    loader = pipelines.build(write("pets.yaml", config))
    assert loader.classes == ["cat", "dog"]
    assert next(iter(loader))[1].tolist() == [0, 1, 1]
    assert "[3, 3, 8, 8] float32" in succeeded(cli("pets.yaml"))


def test_a_function_may_be_the_target():
    write("t.csv", "n\n1\n2\n")
    source = {"_target_": "pandas.read_csv", "filepath_or_buffer": "t.csv"}
    assert_same_batches(list(loader_of(source)), [{"n": torch.tensor([1, 2])}])
    with pytest.raises(ConfigError, match=r"source: pandas.read_csv failed: FileNotFoundError"):
        loader_of({**source, "filepath_or_buffer": "none.csv"})
