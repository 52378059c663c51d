"""The `remap` transform."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any, TypeAlias

import numpy as np
import pydantic
from PIL import Image

from pipelines.components.registry import register
from pipelines.core.columns import as_numbers, is_numeric, is_tensor
from pipelines.core.declared import Declared
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.errors import DataError, SampleError
from pipelines.core.protocols import Array, BuiltIn, Column, Columns
from pipelines.core.work import Work
from pipelines.transforms.draws import Draws
from pipelines.transforms.field_choice import as_names, named_fields
from pipelines.transforms.value_map import ValueMap

Value: TypeAlias = pydantic.StrictBool | pydantic.StrictInt | pydantic.StrictFloat | str


@register.transform("remap")
class Remap(BuiltIn):
    """Replaces values in masks, arrays, numbers, text and lists of them.

    ```yaml
    transforms:
      remap: {fields: mask, values: {0: 255}, shift: -1}   # ignore 0, and count classes from 0
      names: {type: remap, fields: label, values: [cat, dog], default: -100}
    ```

    An array keeps its type if that can hold the new values. A mask stays undecoded. The `mask_fill`
    of a later crop is not remapped.

    Args:
        fields: The fields to change. A source's class is a number by then, so give its number and
            not its name.
        values: `{old: new}`, or a list whose items become 0, 1, 2 and so on. The key `7` also
            matches the text `"7"`.
        default: What all other values become. Without it they stay, unless that would mix text with
            numbers, which makes a bad sample.
        shift: Added to the numbers that stay.
    """

    work = Work.NATIVE
    takes_deferred = DeferredImage

    def __init__(
        self,
        fields: str | list[str],
        values: dict[Value | None, Value] | list[Value],
        default: Value | None = None,
        shift: int = 0,
    ) -> None:
        self.fields = as_names(fields)
        pairs = values.items() if isinstance(values, dict) else zip(values, count())
        self._map = ValueMap(list(pairs), default, shift)

    def lengths_after(self, field: str, lengths: Array) -> Array | None:
        return lengths

    def types_after(self, types: dict[str, Any]) -> dict[str, Any]:
        return {name: kind for name, kind in types.items() if name not in self.fields}

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        names = named_fields(columns, self.fields)
        return columns | {name: self._column(name, columns[name]) for name in names}

    def _column(self, name: str, column: Column) -> Column:
        if is_numeric(column) and self._map.gives_numbers:
            return self._array(column)
        changed = []
        for position, value in enumerate(column):
            try:
                changed.append(self._value(name, value))
            except DataError as error:
                raise SampleError(position, str(error)) from None
        return changed

    def _value(self, name: str, value: Any) -> Any:
        if isinstance(value, DeferredImage):
            if value.is_mask and self._map.gives_whole_numbers:
                return self._deferred(value)
            value = value.realise()
        if isinstance(value, list | tuple):
            return [self._value(name, item) for item in value]
        array = as_numbers(value) if is_tensor(value) or isinstance(value, Image.Image) else value
        if isinstance(array, np.number) and self._map.gives_numbers:
            return self._array(np.array([array]))[0]
        if is_numeric(array) and array.ndim and self._map.gives_numbers:
            return self._array(array)
        if isinstance(array, np.ndarray | np.generic):
            return self._value(name, array.tolist())
        return self._map.of_one(name, value)

    def _array(self, array: Any) -> Array:
        changed = self._map.of_array(np.asarray(array))
        return changed.view(type(array)) if isinstance(array, Declared) else changed

    def _deferred(self, mask: DeferredImage) -> DeferredImage:
        """The edits so far come before the table, and later ones after it, as does their fill."""
        if mask.edits:
            mask = mask._replace(
                stored_shape=(*mask.size, *mask.stored_shape[2:]),
                decode=partial(_realised, mask._replace(channels_first=False)),
                edits=(),
            )
        return mask._replace(decode=partial(self._decoded, mask.decode))

    def _decoded(self, decode: Callable[[int], Array], factor: int) -> Array:
        return self._map.of_mask(decode(factor))


def _realised(mask: DeferredImage, factor: int) -> Array:
    return mask.realise()
