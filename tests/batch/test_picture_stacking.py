import numpy as np
import pytest
from PIL import Image

import pipelines
from pipelines import DataError
from pipelines.batch.picture_stacking import realised_for_stacking
from pipelines.batch.stacking import stacked
from pipelines.core.declared import Plane
from pipelines.core.deferred import realised
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.edits import Crop, Flip, Resize
from pipelines.core.errors import SampleError


def picture(seed, dtype=np.uint8, shape=(9, 12, 3), **kind):
    pixels = np.random.default_rng(seed).integers(0, 200, shape).astype(dtype)
    return DeferredImage.of(pixels)._replace(**kind)


COLUMNS = {
    "as stored": [picture(0), picture(1)],
    "edited": [picture(0).then(Crop(1, 2, 5, 6)), picture(1).then(Resize(5, 6), Flip(1))],
    "channels first": [picture(n, channels_first=True) for n in range(2)],
    "masks": [picture(n, shape=(9, 12), is_mask=True) for n in range(2)],
    "planes": [picture(n, np.uint16, (9, 12), declared=Plane) for n in range(2)],
    "big-endian": [picture(n, ">u2") for n in range(2)],
    "a wider type later": [picture(0), DeferredImage.of(np.full((9, 12, 3), 999, np.uint16))],
    "an array among them": [picture(0), picture(1).realise()],
}


@pytest.mark.parametrize("case", COLUMNS)
def test_the_batch_is_that_of_plain_stacking(case):
    columns = {"image": COLUMNS[case], "label": [0, 1]}
    batch, plain = (
        stacked("image", make(columns)["image"]) for make in (realised_for_stacking, realised)
    )
    assert (type(batch), batch.dtype, batch.strides) == (type(plain), plain.dtype, plain.strides)
    assert np.array_equal(batch, plain)
    assert columns["image"] is COLUMNS[case]


def test_like_pictures_are_one_array_of_its_own():
    first = picture(0)
    batch = realised_for_stacking({"image": [first, first]})["image"]
    assert batch.shape == (2, 9, 12, 3)
    assert not np.shares_memory(batch, first.realise())


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        (picture(1, shape=(1, 12, 3)), "has the shape"),
        (picture(1, shape=(1, 12, 3), stored_shape=(9, 12, 3)), "gave the shape"),
        (picture(1, decode=lambda _: 1 / 0), "cannot be realised: ZeroDivisionError"),
    ],
)
def test_an_odd_picture_is_named_and_not_spread_over_its_place(odd, cause):
    with pytest.raises(SampleError, match=cause) as raised:
        stacked("image", realised_for_stacking({"image": [picture(0), odd]})["image"])
    assert raised.value.position == 1


@pytest.mark.parametrize("cache", [None, {}, {"format": "jpeg"}])
@pytest.mark.parametrize("mode", ["thread", "process"])
def test_a_recipe_gives_what_a_collate_function_gets(tmp_path, cache, mode):
    (folder := tmp_path / "photos").mkdir()
    for number in range(11):
        pixels = picture(number, shape=(90 + number, 120, 3)).realise()
        Image.fromarray(pixels).save(folder / f"{number}.jpg")
    (folder / "5.jpg").write_bytes((folder / "5.jpg").read_bytes()[:900])
    steps = {"scale": {"size": 64}, "cache": cache, "random_resized_crop": {"size": 16}}
    config = {
        "source": {"type": "images", "path": str(folder)},
        "transforms": steps | {"random_flip": {}},
        "loader": {"batch_size": 4, "workers": 2, "mode": mode},
    }
    with pipelines.build(config) as loader, pytest.raises(DataError, match=r"5\.jpg"):
        list(loader)
    skipping = "loader.on_error=skip", "loader.max_bad_share=1"
    with (
        pipelines.build(config, *skipping) as loader,
        pipelines.build(config, *skipping, collate=list) as listing,
    ):
        batches = [batch["image"].numpy() for batch in loader]
        expected = [np.stack([each["image"] for each in samples]) for samples in listing]
    assert list(map(len, batches)) == [4, 3, 3]
    assert all(map(np.array_equal, batches, expected))
