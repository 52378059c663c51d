"""The files that the values of a decoded field name, found without decoding them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from pipelines.components.options import OptionError
from pipelines.core.content import Content
from pipelines.core.errors import DataError, SampleError, is_outage
from pipelines.core.protocols import Indices
from pipelines.decode_step.field_paths import values_at
from pipelines.storage.stored_content import StoredContent

if TYPE_CHECKING:
    from pipelines.decode_step.field_decoder import FieldDecoder


def paths_named_by(step: "FieldDecoder", indices: Indices) -> list[str]:
    return [each.name for each in contents_of(step, indices) if isinstance(each, StoredContent)]


def contents_of(step: "FieldDecoder", indices: Indices) -> Iterator[Content | None]:
    """Of the samples that can be read."""
    try:
        columns = step.source.read(indices)
        for earlier in step.earlier:
            columns = earlier.decode(columns, indices)
        values = values_at(columns, step.reads)
    except OptionError:  # the first batch will say so
        return
    except (DataError, SampleError) as error:
        if is_outage(error):
            raise
        if len(indices) > 1:
            for half in np.array_split(indices, 2):
                yield from contents_of(step, half)
        return
    yield from step.finder.contents_of(values, step.folders_of(indices))
