import weakref

import numpy as np
import pytest
import torch

from pipelines import DeferredVideo
from tests.helpers import noise
from tests.support.loaders import through

FRAMES = np.stack([noise(20, 30, seed) for seed in range(3)])
STEPS = {
    "scale": {"size": 16},
    "random_resized_crop": {"size": 12},
    "random_crop": {"size": 14, "pad": True},
    "random_flip": {},
    "to_tensor": {},
    "center_crop": {"size": 8},
    "normalize": {},
}


@pytest.mark.parametrize("clip", [DeferredVideo.of(FRAMES), FRAMES, torch.from_numpy(FRAMES)])
def test_every_frame_is_treated_as_a_picture_would_be(clip):
    batch = through(STEPS, data=[clip] * 4)["data"]
    assert (batch.shape, batch.dtype) == ((4, 3, 3, 8, 8), torch.float32)
    for at, frame in enumerate(FRAMES):
        assert torch.equal(batch[:, at], through(STEPS, image=[frame] * 4)["image"])


def test_a_clip_stays_one_beside_pictures_and_through_other_transforms():
    steps = {"cast": {"dtype": "uint8", "fields": "clip"}, **STEPS}
    batch = through(steps, clip=[DeferredVideo.of(FRAMES)], image=[FRAMES[0]], audio=[np.ones(5)])
    assert torch.equal(batch["clip"][:, 0], batch["image"])
    assert batch["audio"].tolist() == [[1] * 5]


def test_a_plain_array_beside_a_picture_is_a_clip_only_if_it_is_named():
    def shape(**options):
        return through({"scale": {"size": 2, **options}}, x=[FRAMES], image=[FRAMES[0]])["x"].shape

    assert (shape(), shape(fields=["x", "image"])) == ((1, 3, 20, 30, 3), (1, 3, 2, 3, 3))


def test_clips_of_different_lengths_are_padded():
    clips = [DeferredVideo.of(FRAMES), DeferredVideo.of(FRAMES[:1])]
    batch = through({"to_tensor": {}, "normalize": {}, "pad": {}}, video=clips)
    assert batch["video"].shape == (2, 3, 3, 20, 30)
    assert batch["video_mask"].tolist() == [[True] * 3, [True, False, False]]


def test_frames_are_not_held_at_their_stored_size():
    alive, most = weakref.WeakValueDictionary(), []

    def decode(numbers):
        for number in numbers:
            alive[number] = frame = np.zeros((20, 30, 3), np.uint8)
            most.append(len(alive))
            yield frame

    through({"center_crop": {"size": 4}}, video=[DeferredVideo((9, 20, 30, 3), decode)])
    assert len(most) == 9
    assert max(most) <= 2
