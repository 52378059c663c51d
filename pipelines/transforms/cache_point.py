"""The `cache` step as a config names it. The chain is split where it stands."""

from dataclasses import dataclass

import pydantic

from pipelines.components.registry import register


@register.transform("cache")
@dataclass(frozen=True)
class CachePoint:
    """Stores what the transforms before it give, up to `max_gb`. A new `key` starts a new store."""

    max_gb: pydantic.PositiveFloat = 100.0
    key: str | None = None

    @property
    def max_bytes(self) -> int:
        return int(self.max_gb * 1e9)
