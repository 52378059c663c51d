import os
import tracemalloc

import h5py
import numpy as np
import pytest
import torch

from pipelines import ConfigError, DataError
from tests.helpers import Arrays, assert_same_batches, loader_of, write
from tests.support.decoding import decoded
from tests.support.loaders import through

SIDES = (9, 11, 13)
PLACES = np.arange(np.prod(SIDES), dtype=np.int32).reshape(SIDES)
CROP = {"random_crop": {"size": [4, 5, 6]}}
FLIPS = {
    "random_flip": {},
    "upside_down": {"type": "random_flip", "vertical": True},
    "back_to_front": {"type": "random_flip", "depth": True},
}


def stored(kind, volumes, chain, **options):
    """A loader of `image`, and of `mask` with the last three axes of each volume."""
    fields = {"image": volumes, "mask": [each.reshape(-1, *each.shape[-3:])[0] for each in volumes]}
    if kind == "h5 rows":
        with h5py.File("a.h5", "w") as file:
            file.update(fields)
        return loader_of({"type": "hdf5", "path": "a.h5"}, chain, **options)
    if kind == "h5 files":
        for number in range(len(volumes)):
            with h5py.File(f"{number}.h5", "w") as file:
                for name, each in fields.items():
                    file.create_dataset(name, data=each[number], chunks=True)
        return loader_of({"type": "hdf5", "path": ".", "unit": "file"}, chain, **options)
    for name, each in fields.items():
        for number, volume in enumerate([np.stack(each)] if kind == "npy rows" else each):
            volume = np.asfortranarray(volume) if kind == "fortran" else volume
            write(f"{name}/{number}.npy", volume.astype(">i4") if kind == "swapped" else volume)
    folders = {"root": ".", "fields": {name: name for name in fields}}
    if kind == "decoded":
        decode = {name: {"type": "array"} for name in fields}
        return decoded({"type": "files"} | folders, decode, chain, **options)
    folders["root"] = f"local://{os.getcwd()}" if kind == "remote" else "."
    unit = "row" if kind == "npy rows" else "file"
    return loader_of({"type": "npy", "unit": unit} | folders, chain, **options)


KINDS = ["npy rows", "npy files", "fortran", "swapped", "decoded", "remote", "h5 rows", "h5 files"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [SIDES, (2, *SIDES), (5, 7, 1100)])
def test_a_patch_from_a_file_is_that_of_the_array(kind, shape, cache):
    rng = np.random.default_rng(0)
    volumes = [rng.integers(1, 99, shape, np.int32) for _ in range(3)]
    masks = [each.reshape(-1, *shape[-3:])[0] for each in volumes]
    for size, more in (([4, 5, 6], {}), ([12, 5, 6], {"pad": True, "padding": 7})):
        chain = {"random_crop": {"size": size, **more}} | FLIPS
        expected = list(loader_of(Arrays(image=volumes, mask=masks), chain))
        assert expected[0]["image"].shape == (3, *shape[:-3], *size)
        with stored(kind, volumes, chain) as loader:
            assert_same_batches(list(loader), expected)


@pytest.mark.parametrize("kind", ["npy rows", "npy files", "decoded", "h5 rows", "h5 files"])
def test_only_the_patch_is_read(kind):
    volume = np.ones((160, 160, 160), np.int32)
    loader = stored(kind, [volume], {"center_crop": {"size": [16, 16, 16]}})
    tracemalloc.start()
    (batch,) = loader
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert batch["image"].sum() == 16**3
    assert peak < volume.nbytes / 10


@pytest.mark.parametrize("kind", ["npy files", "h5 files"])
def test_volumes_of_any_size_work_in_processes_and_views(kind):
    volumes = [PLACES, PLACES[1:, :-2], PLACES[:5]]
    chain = {"views": {"image": {"count": 2, "transforms": CROP}}}
    expected = list(stored(kind, volumes, chain))
    with stored(kind, volumes, chain, workers=2, mode="process") as loader:
        assert_same_batches(list(loader), expected)
    assert expected[0]["image"].shape == (3, 2, 4, 5, 6)
    assert torch.equal(expected[0]["image"], expected[0]["image_mask"])


def test_the_image_leads_a_view_and_its_classes_follow():
    batch = through(
        {"views": {"p": {"count": 2, "transforms": CROP}}}, label=[PLACES], raw=[-PLACES]
    )
    assert torch.equal(batch["p"], -batch["p_label"])
    assert batch["p"].max() <= 0


def test_classes_stored_as_floats_are_not_normalised_and_the_fill_is_chosen():
    crop = {"size": [11, 11, 13], "pad": True, "fill": -1000, "mask_fill": 9}
    chain = {"center_crop": crop, "to_tensor": {}, "normalize": {"mean": 0, "std": 1000}}
    batch = through(chain, image=[np.zeros(SIDES)], mask=[np.ones(SIDES)])
    assert batch["image"][0, 0, :2, 0, 0].tolist() == [-1, 0]
    assert batch["mask"][0, :2, 0, 0].tolist() == [9, 1]


def test_crops_reach_every_place():
    patches = through({"random_crop": {"size": [8, 9, 10]}}, image=[PLACES] * 400)["image"]
    assert patches[:, 0, 0, 0].unique().tolist() == PLACES[:2, :3, :4].ravel().tolist()
    assert (patches - patches[:, :1, :1, :1]).unique(dim=0).tolist() == [
        PLACES[:8, :9, :10].tolist()
    ]


@pytest.mark.parametrize(
    ("name", "axis"), [("random_flip", 2), ("upside_down", 1), ("back_to_front", 0)]
)
def test_each_flip_takes_its_axis_wherever_the_channels_are(name, axis):
    chain = {
        "center_crop": {"size": [5, 7, 9]},
        "cast": {"dtype": "int64"},
        name: FLIPS[name] | {"p": 1},
    }
    batch = through(chain, plain=[PLACES], first=[np.stack([PLACES] * 6)], last=[PLACES[..., None]])
    expected = np.flip(PLACES[2:7, 2:9, 2:11], axis).tolist()
    assert batch["plain"][0].tolist() == batch["first"][0, 5].tolist() == expected
    assert batch["last"][0, ..., 0].tolist() == expected


@pytest.mark.parametrize("cached", [{}, {"cache": {"key": "k"}}])
def test_to_tensor_puts_channels_first_and_leaves_classes(cached, cache):
    image = np.stack([PLACES, -PLACES], -1).astype(np.float32)
    chain = {"center_crop": {"size": [11, 11, 13], "pad": True, "mask_fill": 255}, **cached}
    chain |= {"to_tensor": {}, "normalize": {"mean": [0, 1], "std": [1, 2]}}
    batch = through(chain, image=[image], label=[np.ones(SIDES, np.uint8)])
    assert batch["image"][0, :, 1:10].tolist() == [PLACES.tolist(), ((-PLACES - 1) / 2).tolist()]
    assert batch["label"].dtype == torch.int64
    assert batch["label"][0, :, 0, 0].tolist() == [255] + [1] * 9 + [255]


@pytest.mark.parametrize(
    ("chain", "columns", "error", "message"),
    [
        (CROP, {"image": [PLACES[:3]]}, DataError, "the volume is 3 x 11 x 13"),
        (CROP, {"a": [PLACES], "b": [PLACES[1:]]}, DataError, "volumes of different sizes"),
        (CROP, {"image": [PLACES[0]]}, ConfigError, "source.unit=file"),
        (CROP, {"image": [np.stack([PLACES] * 6)]}, ConfigError, "Set it to first or last"),
        ({"random_flip": {}} | CROP, {"image": [PLACES]}, ConfigError, "Put it after"),
        (
            {"views": {"a": {"count": 2, "transforms": CROP}}, "normalize": {}},
            {"image": [PLACES]},
            ConfigError,
            "Put normalize into",
        ),
        ({"to_tensor": {}} | CROP, {"image": [PLACES]}, ConfigError, "Put it after"),
        (
            FLIPS | {"views": {"a": {"transforms": CROP}}},
            {"image": [PLACES]},
            ConfigError,
            "Put it after",
        ),
        (CROP | {"scale": {"size": 3}}, {"image": [PLACES]}, ConfigError, "is a volume"),
        ({"random_flip": {"depth": True}}, {"image": [PLACES]}, ConfigError, "is for volumes"),
    ],
)
def test_what_is_unclear_is_refused(chain, columns, error, message):
    with pytest.raises(error, match=message):
        through(chain, **columns)
