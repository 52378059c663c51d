import io

import numpy as np
import pytest
import simplejpeg
from PIL import Image

from pipelines.core.edits import Crop, Flip, Resize, Warp
from pipelines.core.errors import DataError
from pipelines.decoders.images import MAX_PIXELS, open_picture
from pipelines.decoders.jpeg import decode_jpeg


def jpeg(height=203, width=90, mode="RGB", **options):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, "JPEG", **options)
    return file.getvalue()


def picture(data, color="rgb"):
    return open_picture("a.jpg", data, color, True, MAX_PIXELS)


def decoded_whole(image):
    return image._replace(stops_early=False).realise()


@pytest.fixture
def heights_decoded(monkeypatch):
    heights, decode = [], simplejpeg.decode_jpeg

    def noting(data, *arguments, **options):
        heights.append(simplejpeg.decode_jpeg_header(data)[0])
        return decode(data, *arguments, **options)

    monkeypatch.setattr(simplejpeg, "decode_jpeg", noting)
    return heights


@pytest.mark.parametrize("factor", [1, 2, 4])
@pytest.mark.parametrize("color", ["rgb", "gray", "rgba"])
@pytest.mark.parametrize(
    "options",
    [
        {"subsampling": "4:4:4"},
        {"subsampling": "4:2:2"},
        {"subsampling": "4:2:0", "optimize": True},
        {"mode": "L"},
        {"progressive": True},
        {"restart_marker_rows": 1},
    ],
    ids=str,
)
def test_the_top_rows_are_those_of_a_whole_decoding(options, color, factor):
    data = jpeg(**options)
    whole = decode_jpeg(data, color, (203, 90), factor)
    for rows in range(len(whole) + 1):
        top = decode_jpeg(data, color, (203, 90), factor, rows)
        assert top.shape == whole.shape
        assert np.array_equal(top[:rows], whole[:rows])


@pytest.mark.parametrize("trailer", [b"", b"a camera's own data"])
def test_decoding_stops_soon_after_a_crop(heights_decoded, trailer):
    picture(jpeg() + trailer).then(Crop(10, 5, 40, 40), Resize(20, 20), Flip(1)).realise()
    assert heights_decoded == [54]


@pytest.mark.parametrize("options", [{"progressive": True}, {"restart_marker_rows": 1}], ids=str)
def test_a_file_that_cannot_stop_early_is_decoded_once(heights_decoded, options):
    picture(jpeg(**options)).then(Crop(10, 5, 40, 40)).realise()
    assert heights_decoded == [203]


@pytest.mark.parametrize("size", [(203, 90), (1400, 600)])
@pytest.mark.parametrize("orientation", [1, 2, 3, 6])
def test_any_edits_give_the_pixels_of_a_whole_decoding(size, orientation, monkeypatch):
    exif = Image.Exif()
    exif[274] = orientation
    image, rng = picture(jpeg(*size, exif=exif)), np.random.default_rng(0)
    # Or the rows that are left out might still hold the pixels of the last decoding.
    monkeypatch.setattr(np, "empty", lambda shape, dtype: np.full(shape, 255, dtype))

    def drawn_edit(height, width):
        high, wide = (int(rng.integers(1, side + 9)) for side in (height, width))
        method = rng.choice(["bilinear", "bicubic", "lanczos", "nearest"])
        return [
            Crop(int(rng.integers(-9, height // 2 + 1)), 0, high, wide),
            Crop(1, 1, high // 2 + 1, wide),
            Resize(high, wide, str(method)),
            Resize(high // 6 + 1, wide // 6 + 1, str(method)),
            Resize(min(2 * high, 900), wide, str(method)),
            Flip(int(rng.integers(2))),
            Warp((1, 0, 0, 0.3, 1, 0)),
        ][rng.integers(7)]

    for _ in range(60):
        edited = image
        for _ in range(rng.integers(1, 4)):
            edited = edited.then(drawn_edit(*edited.size))
        assert np.array_equal(edited.realise(), decoded_whole(edited)), edited.edits


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("side", [8, 32, 96, 170])
def test_a_crop_of_a_reduced_decoding_shows_no_row_that_was_left_out(method, side, monkeypatch):
    image = picture(jpeg(2600, 1100, quality=30))
    monkeypatch.setattr(np, "empty", lambda shape, dtype: np.full(shape, 255, dtype))
    for box in (Crop(3, 1, 1031, 1027), Crop(8, 8, 1024, 1024), Crop(301, 0, 515, 600)):
        edited = image.then(box, Resize(side, side, method))
        assert np.array_equal(edited.realise(), decoded_whole(edited)), box


@pytest.mark.parametrize("color", ["rgb", "gray", "rgba"])
def test_a_damaged_file_fares_the_same_wherever_it_is_cropped(color):
    data, rng, refused = jpeg(quality=90), np.random.default_rng(0), 0

    def outcome(realise, image):
        try:
            return realise(image).tobytes()
        except DataError as error:
            return str(error)

    for _ in range(300):
        at = int(rng.integers(700, len(data)))
        flaw = [b"\xff" + rng.bytes(1), rng.bytes(40), bytes(300)][rng.integers(3)]
        damaged = data[:at] + (flaw + data[at + len(flaw) :] if rng.integers(4) else b"")
        image = picture(damaged, color).then(Crop(0, 0, 100, 90))
        whole = outcome(decoded_whole, image)
        assert outcome(type(image).realise, image) == whole
        refused += isinstance(whole, str)
    assert 0 < refused < 300
