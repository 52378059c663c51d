"""A plugin file, and the components that ship."""

import pytest

from pipelines.components import discovery
from pipelines.components.discovery import import_plugins
from pipelines.components.registry import COLLATES, DECODERS, SHARDINGS, SOURCES, TRANSFORMS
from tests.helpers import ROOT

SQUARES = """
from __future__ import annotations
import numpy as np
from pipelines import register

@register.source("squares")
class Squares:
    def __init__(self, size: int = 100) -> None:
        self.size = size
    def __len__(self) -> int:
        return self.size
    def read(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        return {"square": indices**2}

@register.transform("jitter")
class Jitter:
    def __call__(self, sample: dict, rng: np.random.Generator) -> dict:
        return {**sample, "square": sample["square"] + rng.normal()}
"""


def shipped(registry):
    import_plugins([])
    files = {f"pipelines_plugin_{path.stem}" for path in (ROOT / "plugins").iterdir()}
    return sorted(
        name
        for name, factory in registry.factories.items()
        if factory.__module__.startswith("pipelines.") or factory.__module__[:-9] in files
    )


@pytest.fixture
def own_registry(monkeypatch):
    """What a test registers is gone after it."""
    import_plugins([])
    monkeypatch.setattr(discovery, "imported_files", list(discovery.imported_files))
    for registry in (SOURCES, DECODERS, TRANSFORMS, COLLATES, SHARDINGS):
        monkeypatch.setattr(registry, "factories", dict(registry.factories))
