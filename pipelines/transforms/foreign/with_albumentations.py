"""albumentations' transforms."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from pipelines.core.columns import as_numbers
from pipelines.core.global_generators import seed_own_generators
from pipelines.core.protocols import Sample
from pipelines.transforms.field_choice import (
    Fields,
)
from pipelines.transforms.foreign.conversion import (
    masks_among,
)
from pipelines.transforms.foreign.plain import OnFields


class OnAlbumentations(OnFields):
    """One call with keywords. It has generators of its own, seeded here from a global one."""

    def __init__(self, function: Callable[..., Any], fields: Fields) -> None:
        super().__init__(copy.deepcopy(function), fields, "numpy")  # it may get more targets

    def _geometry_in(self, sample: Sample) -> list[str]:
        processors = getattr(self.wrapped, "processors", {})
        labels = [name for each in processors.values() for name in each.params.label_fields or ()]
        return [name for name in dict.fromkeys([*processors, *labels]) if name in sample]

    def _changed(self, values: Sample) -> Sample:
        seed_own_generators([self.wrapped])
        beside = self._geometry_in(values)
        masks = masks_among({name: v for name, v in values.items() if name not in beside})
        keywords = {name: name for name in beside}
        for name in [name for name in values if name not in beside]:
            kind = "mask" if name in masks else "image"
            keywords[name] = f"{kind}_of_{name}" if kind in keywords.values() else kind
            if keywords[name] != kind:  # it would pass an unknown keyword through unchanged
                self.wrapped.add_targets({keywords[name]: kind})
        given = {name: v if name in beside else as_numbers(v) for name, v in values.items()}
        wide = [name for name in masks if given[name].dtype == np.int64]  # OpenCV has no int64
        given |= {name: given[name].astype(np.int32) for name in wide}
        results = self.wrapped(**{keywords[name]: value for name, value in given.items()})
        changed = {name: results[keyword] for name, keyword in keywords.items()}
        return changed | {name: as_numbers(changed[name]).astype(np.int64) for name in wide}
