"""Deferred values as a plugin makes them. Pictures, which are ours, have their own tests."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import pipelines
from pipelines import ConfigError, DataError
from pipelines.testing import check_source, check_transform
from tests.helpers import Arrays, column, loader_of, noise, write

DECODED = []


@dataclass(frozen=True)
class Recording:
    start: int
    stop: int

    @property
    def shape(self):
        return (self.stop - self.start,)

    def realise(self):
        DECODED.append(self.stop - self.start)
        return np.arange(self.start, self.stop)


class Clip:
    takes_deferred = Recording

    def __call__(self, sample):
        sound = sample["sound"]
        if isinstance(sound, Recording):
            return {**sample, "sound": replace(sound, stop=sound.start + 2)}
        return {**sample, "sound": sound[:2]}


class Recordings:
    def __init__(self, size=4):
        self.size = size

    def __len__(self):
        return self.size

    def read(self, indices):
        return {"sound": [Recording(10 * n, 10 * n + 3 + n) for n in indices], "n": indices}


CLIP = {"clip": {"_target_": f"{__name__}.Clip"}}
SOURCE = {"_target_": f"{__name__}.Recordings"}
CLIPS = [[0, 1], [10, 11], [20, 21], [30, 31]]


@pytest.fixture(autouse=True)
def _nothing_decoded():
    DECODED.clear()


def test_only_what_the_edits_leave_is_realised_and_nothing_of_a_dropped_field():
    assert column(loader_of(SOURCE, {"select": {"fields": "n"}}), "n") == [0, 1, 2, 3]
    assert DECODED == []
    assert column(loader_of(SOURCE, {"select": {"fields": "sound"}, **CLIP}), "sound") == CLIPS
    assert DECODED == [2, 2, 2, 2]


def test_other_transforms_and_collate_functions_get_arrays():
    def doubled(sample):
        return {"sound": sample["sound"] * 2}

    config = {"source": SOURCE, "loader": {"workers": 0}}
    loader = pipelines.build(config, transforms=[doubled, Clip()])
    assert column(loader, "sound") == (2 * np.array(CLIPS)).tolist()
    (samples,) = pipelines.build(config, collate=list)
    assert samples[1]["sound"].tolist() == [10, 11, 12, 13]


@pytest.mark.parametrize(
    ("source", "transforms", "options"),
    [
        (SOURCE, CLIP, {"workers": 2, "mode": "process", "batch_size": 1}),
        (SOURCE, CLIP, {"workers": 2, "mode": "thread", "timing": True}),
        (SOURCE, {"cache": {}, **CLIP}, {}),
        (SOURCE, {**CLIP, "cache": {}}, {}),
        (SOURCE, {**CLIP, "pad": {}}, {"max_tokens": 4}),
        (SOURCE, CLIP, {"pack": 2}),
        ({"type": "mix", "sources": {"a": SOURCE}}, CLIP, {}),
    ],
)
def test_they_combine_with_workers_the_cache_budgets_and_mixing(source, transforms, options):
    with loader_of(source, transforms, **options) as loader:
        for _ in range(2):
            assert sorted(column(list(loader), "sound")) == CLIPS


def test_a_column_may_hold_arrays_beside_them_and_a_stream_may_yield_them():
    sounds = [np.arange(2), Recording(10, 12)]
    assert column(loader_of(Arrays(sound=sounds)), "sound") == CLIPS[:2]
    assert column(loader_of({"sound": each} for each in sounds), "sound") == CLIPS[:2]


class Scan:
    shape = (8, 6, 3)

    def realise(self):
        return noise(8, 6)


def test_a_deferred_picture_is_scaled_as_its_array_would_be():
    transforms = {"scale": {"size": 3}, "to_tensor": {}}
    deferred, plain = (loader_of(Arrays(image=[x]), transforms) for x in (Scan(), noise(8, 6)))
    assert column(deferred, "image") == column(plain, "image")


def test_a_transform_that_takes_them_all_sees_the_shape_of_our_pictures():
    class Shapes:
        takes_deferred = True

        def __call__(self, sample):
            return {"shape": np.array(sample["image"].shape)}

    write("a.png", noise(8, 6))
    config = {"source": {"type": "images", "path": "a.png"}, "transforms": {"scale": {"size": 3}}}
    assert column(pipelines.build(config, transforms=[Shapes()]), "shape") == [[4, 3, 3]]


class Broken(Recording):
    def realise(self):
        raise KeyError("codec")


class Short(Recording):
    def realise(self):
        return np.arange(1)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (Broken(0, 2), 'Sample 1: the Broken in "sound" cannot be realised: KeyError'),
        (Short(0, 2), r'Sample 1: the Short in "sound" gave the shape \(1,\), not \(2,\)'),
    ],
)
def test_one_that_fails_is_named_or_skipped(value, message):
    source = Arrays(sound=[Recording(0, 2), value, Recording(10, 12)])
    with pytest.raises(DataError, match=message):
        list(loader_of(source))
    assert column(loader_of(source, on_error="skip"), "sound") == CLIPS[:2]
    with pytest.raises(AssertionError, match=message.partition(": ")[2]):
        check_source(source)


def test_one_that_gives_no_array_is_a_fault_of_the_plugin():
    class Listing(Recording):
        def realise(self):
            return [0, 1]

    with pytest.raises(ConfigError, match=r"Listing\.realise returned list"):
        list(loader_of(Arrays(sound=[Listing(0, 2)])))


def test_realising_is_timed_as_a_stage_of_its_own(virtual_time, monkeypatch):
    realise = Recording.realise
    monkeypatch.setattr(Recording, "realise", lambda self: virtual_time.work(1) or realise(self))
    for transforms in (CLIP, {"pad": {}}):
        loader = loader_of(SOURCE, transforms, timing=True)
        list(loader)
        stages = loader.stats()["stages"]
        assert {name: round(time) for name, time in stages.items() if time > 0.5} == {"realise": 4}


def test_the_checks_for_plugins_take_them():
    check_source(Recordings(40))
    check_transform(Clip(), [{"sound": Recording(n, 9)} for n in range(3)])
    assert DECODED


def test_takes_deferred_must_name_classes():
    clip = Clip()
    clip.takes_deferred = "Recording"
    with pytest.raises(ConfigError, match=r"takes_deferred of .* is 'Recording'"):
        pipelines.build(source=Recordings(), transforms=[clip])


def test_an_object_without_a_shape_is_not_taken_for_one():
    class Dream:
        def realise(self):
            raise AssertionError

    dream = Dream()
    assert column(loader_of(Arrays(dream=[dream])), "dream") == [dream]
