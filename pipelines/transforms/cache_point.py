"""The `cache` step as a config names it. The chain is split where it stands."""

from dataclasses import dataclass
from typing import Annotated, Literal

import pydantic

from pipelines.components.options import OptionError
from pipelines.components.registry import register


@register.transform("cache")
@dataclass(frozen=True)
class CachePoint:
    """Stores on disk what the transforms before it make, so that they run only once.

    ```yaml
    transforms:
      scale: {size: 256}
      cache: {}
      random_crop: {size: 224}
    ```

    Samples are written as the first epoch goes by, and memory-mapped from then on by all workers,
    ranks and later runs. A hit and a miss give the same batch. It pays where samples are costly to
    make. Records are read in no order, so keep the cache folder on a local SSD, or the data within
    memory.

    - A random transform before it is refused, and so is `pad` without `length`, which depends on
      the batch. A plugin or a Dataset is refused when it first draws.
    - It stops storing at `max_gb`, or when the disk has 2 GB left, and warns. The other samples are
      made anew in each epoch.
    - Each record has a checksum, so a kill or a damaged file costs only misses.
    - Changed files replace the stored samples. Other options, other transforms before it or other
      library versions start a new store. `action=cache action.clear=steps` removes all of them.
    - Each source of a mix has its own store, so adding a source makes only its samples. If the
      sources have transforms of their own, records are read one by one, and not ahead.

    What it notices of your own code, and what it cannot, is in
    docs/reference/files.md#when-a-cache-is-renewed.

    Args:
        max_gb: The most disk space to use, for all sources of a mix together.
        format: `jpeg` stores 8-bit images in a fraction of the space. The first epoch gets the same
            JPEGs. Masks, videos, images with alpha and arrays that no image transform touched stay
            exact. It warns if that leaves no image, as after `to_tensor`.
        quality: Of those JPEGs, by default 90.
        key: Any text. Change it to start a new store. A source object given to `build` needs it,
            unless it has a `fingerprint` method.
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
