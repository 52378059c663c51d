"""A component together with what it was made from."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Configured(NamedTuple):
    instance: Any
    options: Mapping[str, Any] | None
    """Its section of the config, or None if the user made it."""
