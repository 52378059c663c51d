import io
import shutil
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import pipelines
from pipelines import DataError
from pipelines.core.progress import OnceOnly
from pipelines.decoders import conversion
from pipelines.decoders import images as decoder
from tests.helpers import loader_of, noise, write
from tests.support.loaders import images


def png_claiming(side):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(b"\0"))


def test_a_picture_that_claims_too_many_pixels_is_refused_undecoded():
    with open(write("a.jpg", noise(8, 8)), "r+b") as file:
        file.seek(file.read().index(b"\xff\xc0") + 5)
        file.write(struct.pack(">HH", 60_000, 60_000))
    write("b.png", png_claiming(60_000))
    for path, options in (
        ("a.jpg", {}),
        ("b.png", {}),
        (write("c.bmp", noise(8, 8)), {"max_pixels": 63}),
    ):
        with pytest.raises(DataError, match=rf"(?s){path}.*max_pixels"):
            list(loader_of({"type": "images", "path": path, **options}))


def pixels_of(path, transforms=None, **options):
    (batch,) = loader_of(images(path, **options), transforms)
    return batch["image"][0].numpy()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_turned_upright(suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(noise(16, 24)).save(f"a.{suffix}", exif=exif)
    with Image.open(f"a.{suffix}") as stored:
        upright = np.asarray(ImageOps.exif_transpose(stored))
    assert upright.shape[:2] == ((24, 16) if orientation > 4 else (16, 24))
    whole = {"center_crop": {"size": list(upright.shape[:2])}}
    assert np.abs(pixels_of(f"a.{suffix}", whole).astype(int) - upright).max() <= 1


@pytest.mark.parametrize(("color", "mode"), [("rgb", "RGB"), ("gray", "L"), ("rgba", "RGBA")])
@pytest.mark.parametrize("suffix", ["jpg", "png", "gif", "bmp"])
def test_every_format_gives_the_chosen_colours(color, mode, suffix):
    path = write(f"a.{suffix}", noise(8, 8) // 4 + 90)
    expected = np.atleast_3d(Image.open(path).convert(mode))
    got = pixels_of(path, color=color)
    assert got.shape == expected.shape
    assert np.abs(got.astype(int) - expected).max() <= 1


def test_sixteen_bits_are_scaled_and_a_wrong_suffix_is_harmless():
    shutil.move(write("a.png", np.array([[0, 257 * 100, 65535]], np.uint16)), "a.jpg")
    assert pixels_of("a.jpg")[0, :, 0].tolist() == [0, 100, 255]


@pytest.mark.parametrize("keep", [0, 20, 900])
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_cut_off_picture_is_named(suffix, keep):
    with open(write(f"a.{suffix}", noise(64, 64)), "r+b") as file:
        file.truncate(keep)
    with pytest.raises(DataError, match=rf"a\.{suffix} cannot be decoded"):
        pixels_of(f"a.{suffix}")


def test_public_pictures_of_every_mode_load(public):
    paths = [*(public / "pngsuite").glob("*.png"), *(public / "image_modes").glob("*.*")]
    assert len(paths) > 35
    for path in paths:
        got, stored = pixels_of(path), Image.open(path)
        if stored.mode.startswith("I"):
            expected = (np.asarray(stored) / 257)[..., None]
        else:
            expected = np.asarray(ImageOps.exif_transpose(stored).convert("RGB"))
        assert np.abs(got.astype(int) - expected).max() <= 1, path


def saved(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("white", [255, 65535])
def test_a_tiff_of_32_bit_integers_is_not_black(white, monkeypatch, capsys):
    monkeypatch.setattr(conversion, "_once", OnceOnly())
    data = saved(Image.fromarray(np.array([[0, white // 5, white]], np.int32)), "TIFF")
    for _ in range(2):
        assert pipelines.decode_image(data, "gray").ravel().tolist() == [0, 51, 255]
    assert capsys.readouterr().err.count("holds 32-bit integers") == 1


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("exif", [bytes(20), b"II*\0", b"II*\0\x08\0\0\0\xff\xff"])
def test_broken_exif_does_not_spoil_a_picture(kind, exif):
    picture = Image.fromarray(noise(6, 9))
    broken = saved(picture, kind, exif=b"Exif\0\0" + exif, dpi=(72, 72))
    expected = pipelines.decode_image(saved(picture, kind))
    assert np.array_equal(pipelines.decode_image(broken), expected)
    assert decoder.open_picture("a", broken, "gray", False, 100).realise().shape == (6, 9, 1)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_format_is_turned_as_pillow_turns_it(kind, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    data = saved(Image.fromarray(noise(6, 9)), kind, exif=exif)
    expected = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert np.array_equal(pipelines.decode_image(data), expected)
