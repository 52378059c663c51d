"""A batch as a page: pictures, text and arrays, each with where it came from."""

import base64
import io
from itertools import starmap

from PIL import Image

from pipelines.cli.pages.page import page, text
from pipelines.cli.terminal import Origins, spelled_fields
from pipelines.diagnostics.display import Shown
from pipelines.diagnostics.drawing import Rgb
from pipelines.diagnostics.inspection import describe_batch
from pipelines.diagnostics.replay import Replayed

_LONGEST_SIDE = 1024


def preview_page(replayed: Replayed, rows: list[Shown], notes: list[str]) -> bytes:
    origins = Origins(replayed.origins)
    fields = spelled_fields(describe_batch(replayed.batch)) if rows else []
    about = [" \N{MIDDLE DOT} ".join(" ".join(each.split()) for each in fields), origins.heading]
    cards = [_card(number, row, origins.short[number]) for number, row in enumerate(rows)]
    kind = "rows pictures" if rows and rows[0].pictures else "rows"
    return page(
        replayed.title,
        *(f'<div class="soft">{text(line)}</div>' for line in about if line),
        *(f'<div class="alert">{text(note)}</div>' for note in notes),
        f'<div class="{kind}">',
        *cards,
        "</div>",
    )


def _card(number: int, row: Shown, origins: list[str]) -> str:
    pictures = "".join(_image(name, picture) for name, picture in row.pictures.items())
    entries = []
    for name in {**row.texts, **row.numbers}:
        entries.append(f"<dt>{text(name)}</dt>")
        if name in row.texts:
            entries.append(f'<dd dir="auto">{text(row.texts[name])}</dd>')
        if name in row.numbers:
            spacer, kind = ("<dt></dt>", "numbers ids") if name in row.texts else ("", "numbers")
            entries.append(f'{spacer}<dd class="{kind}">{text(row.numbers[name])}</dd>')
    padding = ' <span class="alert">a repeat, as padding</span>' if row.is_padding else ""
    strip = f'<div class="strip">{pictures}</div>' if pictures else ""
    if row.legend:
        strip += f'<div class="soft">{"&ensp; ".join(starmap(_key, row.legend.items()))}</div>'
    return (
        f'<div class="card">{strip}'
        f'<div class="soft"><b>{number}</b>&ensp;{text("; ".join(origins))}{padding}</div>'
        f"<dl>{''.join(entries)}</dl></div>"
    )


def _key(name: str, color: Rgb) -> str:
    return f'<span class="key" style="background: rgb{color}"></span>{text(name)}'


def _image(name: str, picture: Image.Image) -> str:
    file, fitted = io.BytesIO(), picture.copy()
    fitted.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    fitted.save(file, "PNG")
    data = base64.b64encode(file.getvalue()).decode()
    kind = "large" if picture.height > 112 else ""
    about = text(f"{name}, {picture.height} x {picture.width}")
    return f'<img class="{kind}" alt="{about}" title="{about}" src="data:image/png;base64,{data}">'
