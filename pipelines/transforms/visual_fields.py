"""Which fields our picture transforms work on: pictures, masks and the frames of clips."""

from typing import Any

import numpy as np

from pipelines.core.columns import as_numbers, is_numeric, is_tensor
from pipelines.core.declared import Frames, kind_of
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.deferred_sound import DeferredSound
from pipelines.core.deferred_video import DeferredVideo
from pipelines.core.protocols import Array, Columns
from pipelines.transforms.field_choice import (
    MOST_CHANNELS,
    Fields,
    has_channels_first,
    image_fields,
    named_fields,
)
from pipelines.transforms.undecoded import refuse_undecoded, tell_of_undecoded

DEFERRED_KINDS = DeferredImage, DeferredVideo, DeferredSound
"""Sound is among them to be passed on, for a later transform to cut."""


def visual_fields(columns: Columns, fields: Fields, required: bool = True) -> list[str]:
    """The named fields, or else those that hold pictures, masks and clips."""
    if fields is not None:
        names = named_fields(columns, fields)
        refuse_undecoded(columns, names)
        image_fields(columns, [name for name in names if not is_clip(columns[name][0])], required)
        return names
    if found := image_fields(columns, None, required=False) + declared_clips(columns):
        tell_of_undecoded(columns)
        return found
    if found := _plain_clips(columns, only_bytes=not required):
        return found
    if not required:
        return []
    if not _has_planes(columns):
        refuse_undecoded(columns, list(columns))
    return image_fields(columns, None)


def declared_clips(columns: Columns) -> list[str]:
    return [
        name
        for name, column in columns.items()
        if isinstance(column[0], DeferredVideo) or kind_of(column[0]) is Frames
    ]


def is_clip(value: Any) -> bool:
    if isinstance(value, DeferredVideo):
        return True
    is_array = is_numeric(value) or is_tensor(value)
    return is_array and value.ndim == 4 and kind_of(value) in (None, Frames)


def has_planar_frames(clip: Array) -> bool:
    return bool(len(clip)) and has_channels_first(clip[0])


def as_video(value: Any) -> DeferredVideo:
    if isinstance(value, DeferredVideo):
        return value
    frames = as_numbers(value)
    return DeferredVideo.of(frames, has_planar_frames(frames))


def _plain_clips(columns: Columns, only_bytes: bool) -> list[str]:
    """Arrays that look like clips count only where nothing else may be meant."""
    firsts = {name: as_numbers(each[0]) for name, each in columns.items() if is_clip(each[0])}
    return [
        name
        for name, first in firsts.items()
        if min(first.shape[1], first.shape[3]) <= MOST_CHANNELS
        if first.dtype == np.uint8 or not only_bytes
        if name.rpartition("_")[2] == "video" or not _has_planes(columns)
    ]


def _has_planes(columns: Columns) -> bool:
    firsts = (as_numbers(column[0]) for column in columns.values())
    return any(is_numeric(first) and first.ndim in (2, 3) for first in firsts)
