"""Draws what is no picture in itself: masks, boxes, sound and clips."""

import math
from colorsys import hsv_to_rgb
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageDraw

from pipelines.core.protocols import Array

Rgb: TypeAlias = tuple[int, int, int]

GREY: Rgb = (128, 128, 128)
"""In a legend, for class 0 of a mask."""

_MASK_OPACITY = 0.55
_LEAST_SIDE_FOR_BOXES = 224
_WAVE_SIZE, _WAVE_INK, _WAVE_AXIS, _PAPER = (448, 160), (47, 111, 186), (200, 206, 214), "#eef0f3"
_MOST_FRAMES, _FRAME_SIDE, _FRAME_GAP = 9, 224, 4


def color_of(number: int) -> Rgb:
    """Neighbouring class numbers get hues that lie far apart."""
    red, green, blue = (round(255 * each) for each in hsv_to_rgb(number * 0.618034 % 1, 0.85, 1))
    return red, green, blue


def overlaid(mask: Array, picture: Image.Image | None) -> Image.Image:
    """Each class in a colour of its own, over the picture in grey. Class 0 has no colour."""
    classes, places = np.unique(mask, return_inverse=True)
    colors = np.array(list(map(color_of, classes.astype(int).tolist())))[places.reshape(mask.shape)]
    fits = picture is not None and picture.size == mask.shape[::-1]
    grey = np.asarray(picture.convert("L"))[..., None] if picture and fits else np.zeros(1)
    opacity = (mask != 0)[..., None] * (_MASK_OPACITY if fits else 1.0)
    return Image.fromarray((colors * opacity + grey * 0.8 * (1 - opacity)).astype(np.uint8))


def with_boxes(picture: Image.Image, boxes: Array, classes: list[int]) -> Image.Image:
    """Boxes are xyxy in pixels. A small picture is enlarged, so that the lines hide little."""
    zoom = -(-_LEAST_SIDE_FOR_BOXES // max(picture.size))
    drawn = picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST)
    draw, width = ImageDraw.Draw(drawn), max(2, max(drawn.size) // 112)
    for box, number in zip(np.nan_to_num(boxes * zoom).tolist(), classes, strict=True):
        (left, right), (top, bottom) = sorted(box[::2]), sorted(box[1::2])
        corners = left, top, max(left, right - 1), max(top, bottom - 1)
        draw.rectangle(corners, outline=color_of(number), width=width)
    return drawn


def waveform(sound: Array) -> Image.Image:
    """A lane for each channel. Its edges are -1 and 1, or the largest value if that is beyond."""
    channels = np.nan_to_num(sound.reshape(len(sound), -1).astype(np.float64), posinf=0, neginf=0)
    (width, height), peak = _WAVE_SIZE, max(1.0, float(np.abs(channels).max()))
    picture = Image.new("RGB", _WAVE_SIZE, _PAPER)
    draw, half = ImageDraw.Draw(picture), height / channels.shape[1] / 2
    starts = np.arange(width) * len(channels) // width
    for lane, channel in enumerate(channels.T / peak):
        middle = (2 * lane + 1) * half
        draw.line((0, middle, width, middle), _WAVE_AXIS)
        lows, highs = np.minimum.reduceat(channel, starts), np.maximum.reduceat(channel, starts)
        for x, (low, high) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True)):
            draw.line((x, middle - high * (half - 1), x, middle - low * (half - 1)), _WAVE_INK)
    length = f"{len(channels):,} samples"
    draw.text((width - 6, 4), length, "black", anchor="ra", font_size=20)
    return picture


def frames_to_show(count: int) -> list[int]:
    """Spread from the first to the last."""
    return [round(at) for at in np.linspace(0, count - 1, min(count, _MOST_FRAMES)).tolist()]


def contact_sheet(frames: list[Image.Image]) -> Image.Image:
    """In reading order."""
    for frame in frames:
        frame.thumbnail((_FRAME_SIDE, _FRAME_SIDE))
    across = math.ceil(len(frames) ** 0.5)
    gap = max(1, _FRAME_GAP * max(frames[0].size) // _FRAME_SIDE)
    width, height = frames[0].width + gap, frames[0].height + gap
    size = across * width - gap, math.ceil(len(frames) / across) * height - gap
    sheet = Image.new("RGB", size, _PAPER)
    for at, frame in enumerate(frames):
        sheet.paste(frame, (at % across * width, at // across * height))
    return sheet
