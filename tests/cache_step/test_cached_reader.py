import numpy as np
import pytest

import pipelines
from pipelines import ConfigError, DataError
from pipelines.batch import read_ahead
from pipelines.cache_step.sample_codec import encode
from pipelines.core.deferred_image import DeferredImage
from pipelines.sources.npy.source import Npy
from pipelines.storage.cache import record_file as records
from tests.helpers import Arrays, assert_same_batches, loader_of, write
from tests.support.cached_pictures import CHAIN, SOURCE, epochs, uncached
from tests.support.pictures import photograph

pytestmark = pytest.mark.usefixtures("pictures")


def test_misses_and_hits_give_the_uncached_batches_and_each_picture_is_opened_once(opened):
    first, second = epochs(), epochs()
    assert len(opened) == 6
    assert_same_batches(first, uncached())
    assert_same_batches(second, first)


def test_what_other_ranks_and_processes_stored_is_used(opened):
    for rank in range(2):
        list(
            loader_of(
                SOURCE,
                CHAIN,
                {"rank": rank, "world_size": 2},
                workers=2,
                mode="process",
                batch_size=1,
            )
        )
    batches = epochs(seed=0, workers=2, mode="thread")
    assert not opened
    assert_same_batches(batches, uncached())


def test_a_batch_from_the_cache_is_its_receivers_own():
    def paint(sample):
        sample["image"][:] = 255 - sample["image"]
        return sample

    config = {"source": SOURCE, "transforms": {"scale": {"size": [8, 8]}, "cache": {}}}
    loader = pipelines.build(config | {"loader": {"workers": 0}}, transforms=[paint])
    assert_same_batches(list(loader), list(loader))


class Noisy:
    def __call__(self, sample, rng):
        return {**sample, "label": rng.random()}


@pytest.mark.parametrize(
    "step", [{"type": "random_flip"}, {"type": "pad"}, {"_target_": f"{__name__}.Noisy"}]
)
def test_a_random_step_before_it_is_refused(step):
    with pytest.raises(ConfigError, match=r"transforms\.cache\.before=odd"):
        epochs({"odd": step, **CHAIN})


def test_what_cannot_be_keyed_or_stored_is_refused():
    with pytest.raises(ConfigError, match=r"transforms\.cache\.key"):
        loader_of(Arrays(x=[1]), {"cache": {}})
    with pytest.raises(ConfigError, match='cannot store the set in "x"'):
        list(loader_of(Arrays(x=[{1}]), {"cache": {"key": "sets"}}))


def test_an_error_on_a_miss_among_hits_names_the_right_sample():
    chain = {"cast": {"dtype": "int8"}, "cache": {"key": "casts"}}
    source = Arrays(x=[1, 2, 300])
    next(iter(loader_of(source, chain, batch_size=2)))
    with pytest.raises(DataError, match="Sample 2"):
        list(loader_of(source, chain))


@pytest.mark.parametrize("obstacle", ["limit", "free space", "unwritable"])
def test_a_full_cache_says_so_once_and_the_batches_stay_right(obstacle, cache, monkeypatch, capsys):
    if obstacle == "free space":
        monkeypatch.setattr(records, "KEPT_FREE_BYTES", 10**18)
    if obstacle == "unwritable":
        write(cache / "steps", b"")
    chain = {**CHAIN, "cache": {"max_gb": 1e-5 if obstacle == "limit" else 1}}
    assert_same_batches(epochs(chain), uncached())
    assert capsys.readouterr().err.count("stores no more samples") == 1
    assert sum(path.stat().st_size for path in cache.glob("steps/*")) <= 10_000


def test_a_bad_first_item_spoils_no_other_when_all_come_from_the_cache(cache):
    for _ in range(2):
        loader = loader_of([None, (1,), (2,)], {"cache": {"key": "k"}}, on_error="skip")
        assert [batch[0].tolist() for batch in loader] == [[1, 2]]


@pytest.mark.parametrize("color", ["rgb", "gray"])
def test_jpegs_are_small_and_a_hit_equals_a_miss(cache, color):
    write("e/images/a.png", photograph(300, 256))
    write("e/masks/a.png", photograph(300, 256)[..., 0] // 32)
    source = {"type": "images", "path": "e", "color": color}
    (exact,), errors = loader_of(source), []
    for quality in (50, 95):
        chain = {"cache": {"format": "jpeg", "quality": quality}}
        (miss,), (hit,) = loader_of(source, chain), loader_of(source, chain)
        assert_same_batches([miss], [hit])
        assert hit["mask"].equal(exact["mask"])
        errors.append((hit["image"].float() - exact["image"]).abs().mean())
    assert 0 < 1.5 * errors[1] < errors[0] < 8
    picture = DeferredImage.of(exact["image"][0].numpy())
    assert len(encode({"image": picture}, 90)) < len(encode({"image": picture})) / 3


@pytest.mark.parametrize("is_mix", [False, True])
def test_stored_samples_are_read_ahead_in_the_cache_and_others_in_the_source(is_mix, monkeypatch):
    ranges, asked = [], []
    monkeypatch.setattr(read_ahead, "storage_reads", lambda: None)
    monkeypatch.setattr(records, "will_need_part", lambda _, *span: ranges.append(span))
    monkeypatch.setattr(Npy, "read_ahead", lambda _, indices: asked.extend(indices.tolist()))
    source = {"type": "npy", "path": write("a.npy", np.arange(8))}
    source = {"type": "mix", "sources": {"a": source}} if is_mix else source
    loader = loader_of(source, {"cache": {}}, batch_size=2)
    stored = next(iter(loader))["data"].tolist()
    ranges.clear()
    asked.clear()
    loader.set_epoch(0)
    list(loader)
    assert sorted(asked + stored) == list(range(8))
    assert sum(length > 0 for _, length in ranges) == 2


@pytest.mark.parametrize("before", [{}, {"to_tensor": {}}])
def test_a_jpeg_cache_that_gets_no_picture_says_so_once(before, capsys):
    for name in "ab":
        write(f"e/{name}.png", photograph(30, 30))
    chain = before | {"cache": {"format": "jpeg"}}
    assert len(list(loader_of({"type": "images", "path": "e"}, chain, batch_size=1))) == 2
    assert capsys.readouterr().err.count("got no 8-bit image") == len(before)
