"""Hydra's resolvers, such as ${now:%Y} and ${hydra:runtime.cwd}, outside a Hydra application."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import setup_globals
from omegaconf import DictConfig, OmegaConf
from omegaconf.basecontainer import BaseContainer

_NAMES = ("now", "hydra", "python_version")
_lock = threading.RLock()


@contextmanager
def hydra_resolvers(composed: Callable[[], DictConfig]) -> Iterator[None]:
    """`composed` gives a config with a `hydra` node.

    They go again afterwards, since OmegaConf would refuse a program's own under the same names.
    """

    @cache
    def settings() -> Any:
        hydra = composed().hydra
        hydra.runtime.output_dir = os.getcwd()  # Hydra sets it only when it runs a job
        return hydra

    with _lock:
        resolvers = BaseContainer._resolvers
        usual = {name: resolvers[name] for name in _NAMES if name in resolvers}
        setup_globals()
        resolvers.update(usual)
        if not HydraConfig.initialized():
            OmegaConf.register_new_resolver(
                "hydra", lambda path: OmegaConf.select(settings(), path), replace=True
            )
        try:
            yield
        finally:
            for name in _NAMES:
                del resolvers[name]
            resolvers.update(usual)
