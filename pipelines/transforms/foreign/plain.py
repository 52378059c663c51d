"""A function of one value."""

from collections.abc import Callable
from typing import Any

from pipelines.components.options import OptionError
from pipelines.core import global_generators
from pipelines.core.errors import DataError, describe
from pipelines.core.progress import notice
from pipelines.core.protocols import Adapter, Columns, Sample
from pipelines.core.tv_values import holds_tv_values, is_tv_mask
from pipelines.transforms.field_choice import (
    Fields,
    image_fields,
    named_fields,
)
from pipelines.transforms.foreign.boxes import SampleBoxes, size_of
from pipelines.transforms.foreign.conversion import (
    Input,
    as_input,
    like,
)


class OnFields(Adapter):
    """Each field gets the same global draws, so that a picture and its mask stay aligned."""

    moves_pixels: bool | None = None
    """None if that is not known."""

    def __init__(self, function: Callable[..., Any], fields: Fields, input: Input) -> None:
        self.wrapped = function
        self.fields, self._input = fields, input
        self._has_told_of_boxes = False

    def __call__(self, sample: Sample) -> Sample:
        columns: Columns = {name: [value] for name, value in sample.items()}
        if self.fields is None:
            beside = self._geometry_in(sample)
            rest = {name: column for name, column in columns.items() if name not in beside}
            names = [*image_fields(rest, None), *beside]
        else:
            names = named_fields(columns, self.fields)
        values = {name: sample[name] for name in names}
        self._watch_tv_values({n: value for n, value in sample.items() if n not in names})
        if boxes := SampleBoxes.on_one_of(names, sample, self.fields):
            return sample | self._changed_with_boxes(values, boxes)
        return sample | self._changed(values)

    def _watch_tv_values(self, others: Sample) -> None:
        """Those in the fields that it does not get. Leaving a mask out of `fields` is a choice."""
        for name, value in others.items():
            if not holds_tv_values(value) or (self.fields is not None and is_tv_mask(value)):
                continue
            if self.moves_pixels:
                raise OptionError(
                    f'fields: it moves pixels, and not the tv_tensors in "{name}".\nUse a built-in '
                    "transform, or one from torchvision.transforms.v2 without `fields`."
                )
            if self.moves_pixels is None:
                self._tell_of_boxes("the image", name)

    def _tell_of_boxes(self, picture: str, boxes: str) -> None:
        if not self._has_told_of_boxes:
            self._has_told_of_boxes = True
            name = getattr(self.wrapped, "__name__", type(self.wrapped).__name__)
            notice(
                f'{name} changes {picture}, and the boxes in "{boxes}" stay where they are.\n'
                "If it moves pixels, let it take the whole sample and move them too.",
                any_rank=True,
            )

    def _changed_with_boxes(self, values: Sample, boxes: SampleBoxes) -> Sample:
        """Nothing is known of the function, and a flip cannot be told from a change of colour."""
        changed = self._changed(values)
        if size_of(changed[boxes.picture]) not in (None, boxes.size):
            raise self._leaves_behind(boxes)
        self._tell_of_boxes(f'"{boxes.picture}"', boxes.lead)
        return changed

    def _leaves_behind(self, boxes: SampleBoxes) -> OptionError:
        return OptionError(
            f'fields: it moves the pixels of "{boxes.picture}", and cannot move the boxes in '
            f'"{boxes.lead}".\nUse a built-in transform, or one from torchvision.transforms.v2 or '
            "albumentations."
        )

    def _geometry_in(self, sample: Sample) -> list[str]:
        """Boxes and the like, which the library moves along with the picture."""
        return []

    def _changed(self, values: Sample) -> Sample:
        start = global_generators.Snapshot() if len(values) > 1 else None
        changed = {}
        for name, value in values.items():
            if start and global_generators.may_touch():
                start.restore()
            changed[name] = self._call(name, value, self._input)
        return changed

    def _call(self, name: str, value: Any, input: Input) -> Any:
        given = as_input(value, input)
        try:
            result = self.wrapped(given)
        except (AttributeError, TypeError) as error:
            raise DataError(
                f'it was given the {type(given).__name__} in "{name}": {describe(error)}\n'
                "If it takes something else, set its `input` to numpy, tensor or pil."
            ) from error
        return like(value, result)
