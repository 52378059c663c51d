import os
import sys
import time

import pytest
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf
from omegaconf.basecontainer import BaseContainer

from pipelines.config.plain import read_arguments, read_config
from tests.helpers import write

TEXT = "${hydra:runtime.cwd} ${hydra:runtime.output_dir} ${now:%Y} ${python_version:major}"


@pytest.fixture(autouse=True)
def without_hydra_application(monkeypatch):
    """Earlier tests have run the command line in this process."""
    names = ("now", "hydra", "python_version")
    others = {name: each for name, each in BaseContainer._resolvers.items() if name not in names}
    monkeypatch.setattr(BaseContainer, "_resolvers", others)
    monkeypatch.setattr(HydraConfig.instance(), "cfg", None)


def test_hydras_resolvers_work_without_a_hydra_application():
    expected = f"{os.getcwd()} {os.getcwd()} {time.strftime('%Y')} {sys.version_info.major}"
    config = {"cache_dir": TEXT}
    application = write("application.yaml", OmegaConf.to_yaml({"data": config}))
    assert read_config(config)["cache_dir"] == expected
    assert read_config(write("my.yaml", OmegaConf.to_yaml(config)))["cache_dir"] == expected
    assert read_arguments([application, "--node", "data"])["cache_dir"] == expected
    chosen = read_arguments(["dataset=en_hi", "cache_dir=${hydra:runtime.choices.dataset}"])
    assert chosen["cache_dir"] == "en_hi"


def test_a_program_keeps_the_names_for_resolvers_of_its_own():
    read_config({"cache_dir": TEXT})
    OmegaConf.register_new_resolver("now", lambda pattern: "mine")
    assert read_config({"cache_dir": "${now:%Y}"})["cache_dir"] == "mine"
    assert not HydraConfig.initialized()
