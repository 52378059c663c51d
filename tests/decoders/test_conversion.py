import numpy as np
import pytest
from PIL import Image

import pipelines
from pipelines import DataError
from pipelines.core.progress import OnceOnly
from pipelines.decoders import conversion
from tests.helpers import loader_of, write
from tests.support.decoding import decoded, encoded, manifest


def by_source(data, **options):
    write("d/1.png", data)
    write("d/2.png", data)
    return next(iter(loader_of({"type": "images", "path": "d", **options})))["image"][0]


def by_decoder(data, **options):
    rows = [{"image": write(name, data)} for name in ("1.png", "2.png")]
    return next(iter(decoded(manifest("rows.jsonl", rows), {"image": options})))["image"][0]


def frames(kind, **options):
    first, second = (Image.new("RGB", (1, 1), (value,) * 3) for value in (40, 200))
    return encoded(first, kind, save_all=True, append_images=[second], **options)


CLEAR = encoded(np.array([[[40, 40, 40, 0]]], np.uint8))
TWELVE_BITS = encoded(np.array([[4095]], np.uint16))


@pytest.mark.parametrize("read", [by_source, by_decoder, pipelines.decode_image])
@pytest.mark.parametrize(
    ("data", "assumed", "said", "option", "settled"),
    [
        (frames("TIFF"), 40, "several pages", {"frames": "first"}, 40),
        (frames("GIF"), 40, "several frames", {"frames": "first"}, 40),
        (frames("PNG"), 40, "several frames", {"frames": "first"}, 40),
        (frames("WEBP", lossless=True), 40, "several frames", {"frames": "first"}, 40),
        (CLEAR, 40, "partly transparent", {"alpha": "white"}, 255),
        (CLEAR, 40, "partly transparent", {"alpha": "drop"}, 40),
        (TWELVE_BITS, 16, "16 bits", {"white_level": 4095}, 255),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_lost_is_told_once_until_it_is_settled(
    read, data, assumed, said, option, settled, monkeypatch, capsys
):
    monkeypatch.setattr(conversion, "_once", OnceOnly())
    assert read(data, **option).tolist() == [[[settled] * 3]]
    assert not capsys.readouterr().err
    assert read(data).tolist() == [[[assumed] * 3]]
    assert capsys.readouterr().err.count(said) == 1


@pytest.mark.parametrize("kind", ["PNG", "GIF", "TIFF", "WEBP"])
def test_an_opaque_still_picture_raises_no_doubt(kind, capsys):
    assert by_source(encoded(np.full((1, 1, 4), 255, np.uint8), kind)).shape == (1, 1, 3)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("data", "kind"), [(b"\0\0\0\x18ftypheic", "HEIC"), (bytes(128) + b"DICM", "DICOM")]
)
def test_a_sound_file_of_another_format_is_not_called_damaged(data, kind):
    with pytest.raises(DataError, match=rf"(?s){kind}.*register\.decoder"):
        pipelines.decode_image(data)
