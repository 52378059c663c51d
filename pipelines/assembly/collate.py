"""The collate function that a config names."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from pipelines.components.registry import COLLATES
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError

Collate: TypeAlias = Callable[[list[Any]], Any]


def make_collate(section: Mapping[str, Any] | None, context: Context) -> Collate | None:
    """None leaves the samples to be stacked."""
    if not section or all(value is None for value in section.values()):
        return None
    collate: Collate = COLLATES.create(section, "collate", context)
    if not callable(collate):
        raise ConfigError(
            f"collate describes an object that cannot be called: {type(collate).__name__}.\n"
            "Name a function that takes a list of samples, or a class whose __call__ does."
        )
    return collate
