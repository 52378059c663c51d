"""albumentations' transforms."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from pipelines.components.options import OptionError
from pipelines.core.columns import as_numbers, is_tensor
from pipelines.core.declared import Boxes, has_area
from pipelines.core.global_generators import seed_own_generators
from pipelines.core.protocols import Sample
from pipelines.transforms.field_choice import (
    Fields,
    has_channels_first,
)
from pipelines.transforms.foreign.boxes import SampleBoxes
from pipelines.transforms.foreign.conversion import (
    masks_among,
)
from pipelines.transforms.foreign.libraries import parts_of
from pipelines.transforms.foreign.plain import OnFields


class OnAlbumentations(OnFields):
    """One call with keywords. It has generators of its own, seeded here from a global one."""

    def __init__(self, function: Callable[..., Any], fields: Fields) -> None:
        super().__init__(copy.deepcopy(function), fields, "numpy")  # it may get more targets
        self._for_boxes: Any = None
        self.moves_pixels = any(
            "bboxes" in getattr(part, "available_keys", ()) for part in parts_of(function)
        )

    def _geometry_in(self, sample: Sample) -> list[str]:
        processors = getattr(self.wrapped, "processors", {})
        labels = [name for each in processors.values() for name in each.params.label_fields or ()]
        return [name for name in dict.fromkeys([*processors, *labels]) if name in sample]

    def _changed(self, values: Sample) -> Sample:
        return self._applied(self.wrapped, values, {})[0]

    def _changed_with_boxes(self, values: Sample, boxes: SampleBoxes) -> Sample:
        values = boxes.others_among(values)
        if "bboxes" not in self.wrapped.available_keys:  # it moves no pixels
            return self._changed(values)
        if len(boxes.names) > 1:
            raise OptionError(
                f"fields: albumentations moves one set of boxes, not {boxes.names}.\n"
                "Use built-in transforms, or keep one with select."
            )
        transform = self._for_boxes = self._for_boxes or _taking_boxes(self.wrapped)
        # Its number goes with each box, and shows which are kept.
        numbers, (height, width) = np.arange(boxes.count), boxes.size
        corners = boxes.movable()[boxes.lead].clip(0, (width, height, width, height))
        rows = np.column_stack([corners, numbers]).astype(np.float32)[has_area(corners)]
        label_fields = transform.processors["bboxes"].params.label_fields or ()
        more = {"bboxes": rows} | {name: rows[:, 4].tolist() for name in label_fields}
        changed, results = self._applied(transform, values, more)
        rows = np.array(results["bboxes"], np.float32).reshape(-1, 5)
        moved = {boxes.lead: rows[:, :4].view(Boxes)}
        return changed | boxes.replaced(moved, rows[:, 4].astype(np.int64))

    def _applied(self, transform: Any, values: Sample, more: Sample) -> tuple[Sample, Sample]:
        """The changed fields, and all that the transform gave. It gets `more` as it is."""
        seed_own_generators([transform])
        beside = self._geometry_in(values)
        masks = masks_among({name: v for name, v in values.items() if name not in beside})
        keywords = {name: name for name in beside}
        for name in [name for name in values if name not in beside]:
            kind = "mask" if name in masks else "image"
            keywords[name] = f"{kind}_of_{name}" if kind in keywords.values() else kind
            if keywords[name] != kind:  # it would pass an unknown keyword through unchanged
                transform.add_targets({keywords[name]: kind})
        given = {name: v if name in beside else as_numbers(v) for name, v in values.items()}
        wide = [name for name in masks if given[name].dtype == np.int64]  # OpenCV has no int64
        given |= {name: given[name].astype(np.int32) for name in wide}
        planar = [n for n in values if n not in (*beside, *masks) and has_channels_first(given[n])]
        given |= {name: given[name].transpose(1, 2, 0) for name in planar}
        results = transform(**{keywords[name]: value for name, value in given.items()} | more)
        changed = {name: results[keyword] for name, keyword in keywords.items()}
        changed |= {name: as_numbers(changed[name]).astype(np.int64) for name in wide}
        planar = [name for name in planar if not is_tensor(changed[name])]  # as after ToTensorV2
        return changed | {name: changed[name].transpose(2, 0, 1) for name in planar}, results


def _taking_boxes(transform: Any) -> Any:
    import albumentations  # type: ignore[import-untyped]

    processor = getattr(transform, "processors", {}).get("bboxes")
    if processor is None:
        params = albumentations.BboxParams("pascal_voc")
        return albumentations.Compose([copy.deepcopy(transform)], bbox_params=params)
    if processor.params.format != "pascal_voc":
        raise OptionError(
            f"bbox_params has the format {processor.params.format}, but declared boxes are xyxy in "
            "pixels.\nSet it to pascal_voc."
        )
    return transform
