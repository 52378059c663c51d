import numpy as np
import pytest

from tests.helpers import noise, write
from tests.support.detection import write_yolo
from tests.support.drafts import Drafted
from tests.support.media import speech, wav
from tests.support.pictures import shaded

SIZES = {"train": 2, "val": 1}
EACH = [("train", "p"), ("train", "q"), ("valid", "r")]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}/{}.jpg", "masks/{}/{}.png"),
        ("{}_images/{}.jpg", "{}_masks/{}_mask.png"),
        ("{}/{}.jpg", "{}/{}.png"),
        ("{}/{}.png", "{}/{}_mask.png"),
        ("{}/{}.jpg", "{}/{}_mask.png"),
    ],
)
def test_masks_are_partners_and_no_more_images(image, mask):
    for each in EACH:
        write("d/" + image.format(*each), noise(8, 8))
        write("d/" + mask.format(*each), np.full((8, 8), 3, np.uint8))
    drafted = Drafted()
    del drafted.config["transforms"]
    assert drafted.outline() == ("image mask", SIZES)
    assert drafted.column("mask", "val") == [[[3] * 8] * 8]


def test_a_black_and_white_mask_and_a_missing_one_are_told():
    shaded(*(f"d/images/{n}.png" for n in range(3)))
    for n in range(2):
        write(f"d/masks/{n}.png", 255 * np.eye(4, dtype=np.uint8))
    drafted = Drafted()
    assert "values: {255: 1}" in drafted.unsure
    assert "lack of a partner: 1 file, such as images/2.png" in drafted.unsure
    assert drafted.loader().num_samples == 2


@pytest.mark.parametrize(
    ("audio", "text"), [("{}/{}.wav", "{}/{}.txt"), ("{}/wavs/{}.wav", "{}/txt/{}.txt")]
)
def test_audio_with_transcripts(audio, text):
    for at, each in enumerate(EACH):
        write("d/" + audio.format(*each), wav(speech(100 + at)))
        write("d/" + text.format(*each), each[1] + "\n")
    drafted = Drafted()
    assert drafted.outline() == ("audio audio_mask text", SIZES)
    assert drafted.column("text") == ["p", "q"]
    assert "rate: stored" in drafted.unsure


@pytest.mark.parametrize("folder", ["", "wrapped/", "train/"])
def test_audio_in_class_folders(folder):
    for name in ("no/0", "yes/0", "yes/1"):
        write(f"d/{folder}{name}.wav", wav(speech(100)))
    assert Drafted().column("label") == [0, 1, 1]


def test_audio_with_the_split_in_its_names():
    for split, name in EACH:
        write(f"d/{split}_{name}.wav", wav(speech(100)))
    assert Drafted().outline() == ("audio audio_mask", SIZES)


def test_boxes_without_a_data_yaml_are_told():
    write_yolo("d", {"p": "0 0.5 0.5 0.5 0.5"})
    assert "write a data.yaml" in Drafted().unsure


def test_a_readme_among_the_captions():
    for name in ("p", "q", "r", "s", "t", "tide_high"):
        shaded(f"d/{name}.png")
        write(f"d/{name}.txt", name)
    write("d/README.txt", "")
    drafted = Drafted()
    assert drafted.loader().num_samples == 6
    assert "1 file, such as README.txt" in drafted.unsure
    assert "Not read" not in drafted.unsure
