"""The pictures of a batch as one PNG, each with its label, its file, its caption and a legend."""

import io
import math
from contextlib import suppress
from functools import cache
from itertools import count, groupby
from typing import Any

from PIL import Image, ImageDraw, ImageFont, ImageOps

from pipelines.cli.terminal import Origins
from pipelines.core.errors import printable
from pipelines.diagnostics.display import Shown
from pipelines.diagnostics.drawing import Rgb
from pipelines.diagnostics.replay import Replayed

_TILE, _GAP, _MARGIN, _LINE = 224, 14, 24, 19
_SMALL, _KEY = 12, 14
_MOST_TILES_ACROSS, _MOST_CAPTION_LINES, _MOST_LEGEND_LINES = 8, 3, 3
_INK, _SOFT, _ALERT = "#1c2430", "#5d6877", "#c8372d"
# Pillow's own font has only Latin letters, and it falls back to no other.
_FONTS = {
    range(0x0900, 0x0980): (
        "NotoSansDevanagari-Regular.ttf",
        "Lohit-Devanagari.ttf",
        "Kohinoor.ttc",
    ),
    range(0x1100, 0xD800): ("NotoSansCJK-Regular.ttc", "NanumGothic.ttf", "AppleSDGothicNeo.ttc"),
}
_USUAL_FONTS = ("DejaVuSans.ttf", "NotoSans-Regular.ttf", "Helvetica.ttc")


def picture_grid(replayed: Replayed, rows: list[Shown], notes: list[str]) -> bytes:
    origins, beside = Origins(replayed.origins), len(rows[0].pictures)
    tallest = max(p.height / max(p.size) for row in rows for p in row.pictures.values())
    size = beside * (_TILE + 4) - 4, round(_TILE * tallest)
    across = min(
        len(rows),
        max(1, min(_MOST_TILES_ACROSS // beside, math.ceil((2 * len(rows) / beside) ** 0.5))),
    )
    panels = f"Side by side: {', '.join(rows[0].pictures)}" if beside > 1 else ""
    lines = [(line, _SOFT) for line in (origins.heading, panels) if line]
    lines += [(note, _ALERT) for note in notes]
    captions = [_wrapped(row.caption, size[0]) for row in rows]
    legends = [_legend_lines(row.legend, size[0]) for row in rows]
    below = 2 + max(map(len, captions)) + max(map(len, legends))
    cell = size[0] + _GAP, size[1] + below * _LINE + 6 + _GAP
    top = _MARGIN + 42 + _LINE * len(lines)
    width = max(480, across * cell[0] - _GAP) + 2 * _MARGIN
    height = top + math.ceil(len(rows) / across) * cell[1] - _GAP + _MARGIN
    sheet = Image.new("RGB", (width, height), "white")
    draw = ImageDraw.Draw(sheet)
    _write(draw, (_MARGIN, _MARGIN), replayed.title, 22, _INK, width)
    for number, (line, colour) in enumerate(lines):
        _write(
            draw, (_MARGIN, _MARGIN + 32 + number * _LINE), line, 13, colour, width - 2 * _MARGIN
        )
    for number, row in enumerate(rows):
        left, upper = _MARGIN + number % across * cell[0], top + number // across * cell[1]
        for at, picture in enumerate(row.pictures.values()):
            sheet.paste(_fitted(picture, (_TILE, size[1])), (left + at * (_TILE + 4), upper))
        title = f"#{number}  {row.label}" + ("  (padding)" if row.is_padding else "")
        heights = count(upper + size[1] + 4, _LINE)
        _write(draw, (left, next(heights)), title, 14, _INK, size[0], keep_end=False)
        _write(draw, (left, next(heights) + 1), origins.short[number][0], 12, _SOFT, size[0])
        for line in captions[number]:
            _write(draw, (left, next(heights)), line, _SMALL, _INK, size[0], keep_end=False)
        for keys, at in zip(legends[number], heights, strict=False):
            for start, name, color in keys:
                if color:
                    draw.rectangle((left + start, at + 3, left + start + 9, at + 12), color)
                corner, room = (left + start + _KEY, at), size[0] - start - _KEY
                _write(draw, corner, name, _SMALL, _SOFT, room, keep_end=False)
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()


def _wrapped(caption: str, room: int) -> list[str]:
    """The last line holds all the rest, and is cut when it is written."""
    lines: list[str] = []
    for word in caption[:1000].split():
        is_last = len(lines) == _MOST_CAPTION_LINES
        if lines and (is_last or _width(f"{lines[-1]} {word}", _SMALL) <= room):
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def _legend_lines(legend: dict[str, Rgb], room: int) -> list[list[tuple[int, str, Rgb | None]]]:
    """Each key after where it starts in its line."""
    lines: list[list[tuple[int, str, Rgb | None]]] = []
    start = room
    for shown, (name, color) in enumerate(legend.items()):
        needed = _KEY + math.ceil(_width(name, _SMALL))
        if start + needed > room:
            if len(lines) == _MOST_LEGEND_LINES:
                lines.append([(-_KEY, f"and {len(legend) - shown:,} more", None)])
                break
            lines.append([])
            start = 0
        lines[-1].append((start, name, color))
        start += needed + _KEY // 2
    return lines


def _fitted(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    method = (
        Image.Resampling.NEAREST if max(picture.size) <= _TILE / 2 else Image.Resampling.LANCZOS
    )
    return ImageOps.pad(picture, size, method, "#eef0f3")


def _write(
    draw: ImageDraw.ImageDraw,
    corner: tuple[int, int],
    text: str,
    size: int,
    colour: str,
    room: int,
    keep_end: bool = True,
) -> None:
    """Each run of one script in a font that has it. What does not fit is cut."""

    whole = text = printable(text).replace("\n", " ")[slice(-400, None) if keep_end else slice(400)]
    kept = len(whole)
    while kept and _width(text, size) > room:
        kept -= 1
        text = "..." + whole[len(whole) - kept :] if keep_end else whole[:kept] + "..."
    left = float(corner[0])
    for run, font in _runs(text, size):
        draw.text((left, corner[1] + size), run, colour, font, anchor="ls")
        left += font.getlength(run)


def _runs(text: str, size: int) -> list[tuple[str, Any]]:
    return [("".join(run), _font(names, size)) for names, run in groupby(text, _fonts_for)]


def _width(text: str, size: int) -> float:
    return sum(font.getlength(run) for run, font in _runs(printable(text), size))


def _fonts_for(character: str) -> tuple[str, ...]:
    return next((names for codes, names in _FONTS.items() if ord(character) in codes), _USUAL_FONTS)


@cache
def _font(names: tuple[str, ...], size: int) -> Any:
    for name in (*names, *_USUAL_FONTS):
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)
