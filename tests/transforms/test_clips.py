import numpy as np
import pytest

from pipelines import ConfigError, DataError, DeferredSound, DeferredVideo
from pipelines.testing import check_transform
from pipelines.transforms.clips import CenterClip, RandomClip
from tests.support.loaders import through


def sound(length):
    """Each sample, and below each frame, holds its number from 1."""
    return DeferredSound((length,), lambda start, stop: np.arange(start, stop) + 1.0)


def video(length):
    return DeferredVideo((length, 1, 1, 1), lambda at: (np.uint8([[[n + 1]]]) for n in at))


def plain(length):
    return np.arange(length) + 1


@pytest.mark.parametrize("make", [sound, video, plain])
def test_every_kind_is_cut_and_filled_alike(make):
    def clip(length, **options):
        steps = {"center_clip": {"length": 4, "stride": 2, **options}}
        return through(steps, x=[make(length)], n=[0])["x"].flatten().tolist()

    assert clip(7) == [1, 3, 5, 7]
    assert clip(12, short="pad") == [3, 5, 7, 9]
    assert clip(3, short="pad") == [1, 3, 0, 0]
    assert clip(0, short="pad") == [0, 0, 0, 0]
    assert clip(3, short="loop") == [1, 3, 2, 1]
    assert clip(3, short="keep") == [1, 3]
    with pytest.raises(DataError, match=r'(?s)"x" is 6 long, and the clip spans 7.*short=pad'):
        clip(6)


def test_random_clips_start_anywhere_and_at_one_place_in_all_fields():
    steps = {"random_clip": {"length": 3}}
    batch = through(steps, noisy=[sound(6)] * 80, clean=[sound(6)] * 80, ids=[[7]] * 80)
    assert batch["noisy"].tolist() == batch["clean"].tolist()
    assert set(batch["noisy"][:, 0].tolist()) == {1, 2, 3, 4}
    assert batch["ids"].shape == (80, 1)
    assert (
        through(steps, audio=[plain(6)] * 80, ids=[[7]] * 80)["audio"].tolist()
        == batch["noisy"].tolist()
    )


def test_a_clip_of_a_clip_decodes_only_itself_even_after_a_picture_transform():
    steps = {
        "scale": {"size": 2},
        "center_clip": {"length": 10**6, "stride": 2},
        "again": {"type": "center_clip", "length": 2},
    }
    batch = through(steps, x=[sound(10**13)], image=[np.zeros((4, 4, 3), np.uint8)])
    assert batch["x"].shape == (1, 2)


def test_what_cannot_be_cut_is_refused():
    steps = {"center_clip": {"length": 2}}
    with pytest.raises(DataError, match=r"different lengths: {'audio': 9, 'video': 3}"):
        through(steps, audio=[sound(9)], video=[video(3)])
    with pytest.raises(ConfigError, match="none of a, b is plainly sound or video"):
        through(steps, a=[plain(3)], b=[plain(3)])
    with pytest.raises(DataError, match="needs a decoder first"):
        through({"center_clip": {"length": 2, "fields": "audio"}}, audio=["a.wav"])


@pytest.mark.parametrize("short", ["pad", "keep"])
@pytest.mark.parametrize("kind", [CenterClip, RandomClip])
def test_clips_know_their_lengths(kind, short):
    samples = [{"x": plain(length), "y": plain(2)} for length in (1, 4, 5, 9)]
    check_transform(kind(3, 2, short, "x"), samples, threads=False)
    assert kind(3).lengths_after("x", np.array([5])) is None


def test_a_random_clip_may_not_stand_before_the_cache():
    with pytest.raises(ConfigError, match=r"cache\.before=random_clip"):
        through({"random_clip": {"length": 1}, "cache": {}}, x=[plain(3)])
