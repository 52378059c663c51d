"""The `cache` step as a config names it. The chain is split where it stands."""

from dataclasses import dataclass
from typing import Annotated, Literal

import pydantic

from pipelines.components.options import OptionError
from pipelines.components.registry import register


@register.transform("cache")
@dataclass(frozen=True)
class CachePoint:
    """Stores what the transforms before it give, up to `max_gb`. A new `key` starts a new store.

    With `format: jpeg`, pictures are stored, and given, as JPEGs of that `quality` (90).
    """

    max_gb: pydantic.PositiveFloat = 100.0
    key: str | None = None
    format: Literal["raw", "jpeg"] = "raw"
    quality: Annotated[int, pydantic.Field(ge=1, le=100)] | None = None

    def __post_init__(self) -> None:
        if self.quality and self.format != "jpeg":
            raise OptionError("quality is for JPEGs.\nSet format=jpeg, or leave it out.")

    @property
    def jpeg_quality(self) -> int | None:
        return (self.quality or 90) if self.format == "jpeg" else None

    @property
    def max_bytes(self) -> int:
        return int(self.max_gb * 1e9)
