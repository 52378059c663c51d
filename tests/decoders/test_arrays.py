import io
import zlib

import numpy as np
import pytest
from PIL import Image

from pipelines import DataError
from tests.helpers import Arrays, noise
from tests.support.decoding import decoded, encoded

DEEP = np.random.default_rng(0).integers(0, 65536, (5, 7, 4), np.uint16)


def array_of(data, transforms=None):
    (batch,) = decoded(Arrays(depth=[data]), {"depth": {"type": "array"}}, transforms)
    return batch["depth"][0].numpy()


def png(rows, width, depth, color_type):
    def chunk(body):
        return (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)

    head = b"IHDR" + width.to_bytes(4) + len(rows).to_bytes(4) + bytes([depth, color_type, 0, 0, 0])
    data = b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(head) + chunk(data) + chunk(b"IEND")


@pytest.mark.parametrize(("channels", "color_type"), [(0, 0), (slice(3), 2), (slice(4), 6)])
def test_a_png_keeps_all_sixteen_bits(channels, color_type):
    values = DEEP[..., channels]
    got = array_of(png([row.astype(">u2").tobytes() for row in values], 7, 16, color_type))
    assert got.dtype == np.uint16
    assert np.array_equal(got, values)


def test_a_png_of_two_bits_is_not_stretched():
    assert array_of(png([bytes([0b00011011])], 4, 2, 0)).tolist() == [[0, 1, 2, 3]]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float32"])
def test_a_tiff_gives_all_its_pages(dtype):
    volume = (DEEP.transpose(2, 0, 1) - 30000.5).astype("float32").astype("int32").astype(dtype)
    first, *rest = map(Image.fromarray, volume)
    got = array_of(encoded(first, "TIFF", save_all=True, append_images=rest))
    assert got.dtype == volume.dtype
    assert np.array_equal(got, volume)


def test_a_tiff_in_which_zero_is_white_is_not_inverted():
    data = encoded(np.array([[0, 10]], np.uint8), "TIFF")
    tag = (262).to_bytes(2, "little") + b"\x03\0\x01\0\0\0"
    assert array_of(data.replace(tag + b"\1", tag + b"\0")).tolist() == [[0, 10]]


def test_an_npy_file_is_read_and_a_pickle_is_not():
    def saved(*arrays):
        file = io.BytesIO()
        for array in arrays:
            np.save(file, array)
        return file.getvalue()

    assert np.array_equal(array_of(saved(DEEP.astype(">i4"))), DEEP)
    with pytest.raises(DataError, match="cannot be read"):
        array_of(saved(np.array([{}])))
    with pytest.raises(DataError, match="several arrays"):
        array_of(saved(DEEP, DEEP))


def test_what_pillow_would_round_is_refused():
    with pytest.raises(DataError, match="cannot be read exactly"):
        array_of(png([row.astype(">u2").tobytes() for row in DEEP[..., :2]], 7, 16, 4))
    with pytest.raises(DataError, match="cannot be read exactly"):
        array_of(b"P5 1 1 1000\n\0\1")
    pages = [Image.new("L", (3, 3))]
    with pytest.raises(DataError, match="pages of different sizes"):
        array_of(encoded(Image.new("L", (2, 2)), "TIFF", save_all=True, append_images=pages))


def test_a_depth_map_is_cropped_with_its_photograph():
    photograph = noise(9, 9)
    source = Arrays(image=[encoded(photograph)], depth=[encoded(photograph[..., 0] * np.uint16(9))])
    decode = {"image": {}, "depth": {"type": "array"}}
    (batch,) = decoded(source, decode, {"random_crop": {"size": 4}, "random_flip": {"p": 1}})
    assert np.array_equal(batch["depth"], batch["image"][..., 0].numpy() * np.uint16(9))
