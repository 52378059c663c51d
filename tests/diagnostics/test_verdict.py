import re
import time
from dataclasses import replace

import fsspec
import numpy as np
import pytest
import simplejpeg
from PIL import Image

from pipelines.assembly.pipeline import assemble
from pipelines.diagnostics.profiling import HAND_OVER, StageTime, profile
from pipelines.diagnostics.verdict import verdict
from pipelines.fetcher.reading import Reading
from tests.helpers import noise, write


class Planted:
    def __init__(self, seconds):
        self.seconds = seconds

    def __call__(self, value):
        time.sleep(self.seconds)
        return value


@pytest.mark.parametrize("execution", [{"workers": 0}, {"workers": 2, "mode": "process"}])
@pytest.mark.parametrize(
    ("stage", "named"),
    [
        ("read", "bottleneck is reading"),
        ("first", r'bottleneck is the transform "transforms\[0\]"'),
        ("second", r'bottleneck is the transform "transforms\[1\]"'),
        ("collate", "bottleneck is collating"),
        ("train", "the training step is the bottleneck"),
    ],
)
def test_the_verdict_names_a_planted_bottleneck(stage, named, execution, virtual_time):
    def seconds(name):
        return (0.3 if name == "train" else 0.06) * (stage == name)

    source = {"type": "synthetic", "delay": seconds("read")}
    config = {"source": source, "loader": {"batch_size": 1, "progress": False, **execution}}
    transforms = [Planted(seconds("first")), Planted(seconds("second"))]
    pipeline = assemble(config, None, transforms, Planted(seconds("collate")))
    sentence = verdict(profile(pipeline, seconds("train") or 0.005, 4, 10), pipeline, cores=2)
    assert re.search(named, sentence)
    assert ("try loader.workers=" in sentence) == (stage != "train")


def test_the_verdict_sees_a_loop_starved_of_the_gil_and_workers_starved_of_steps(virtual_time):
    def spin(sample):
        virtual_time.work(0.03)
        return sample

    def verdict_for(transform, **options):
        config = {"source": {"type": "synthetic"}, "loader": {"batch_size": 1, **options}}
        pipeline = assemble(config, None, [transform])
        return verdict(profile(pipeline, 0.002, 20, 10), pipeline, cores=2)

    assert "keeps up" in verdict_for(spin, workers=16, mode="thread")
    virtual_time.oversleep = 0.03
    assert "keeps up" not in verdict_for(spin, workers=8, mode="thread")
    virtual_time.oversleep = 0
    assert "try loader.prefetch=16" in verdict_for(
        Planted(0.02), workers=8, mode="thread", prefetch=1
    )


def test_decoding_is_blamed_for_itself_and_the_advice_is_a_valid_override(
    virtual_time, monkeypatch
):
    def slow_decode(*arguments, decode=simplejpeg.decode_jpeg, **options):
        virtual_time.work(0.01)
        return decode(*arguments, **options)

    monkeypatch.setattr(simplejpeg, "decode_jpeg", slow_decode)
    Image.fromarray(noise(120, 120)).save("big.jpg")
    transforms = {"center_crop": {"size": 16}, "random_flip": {}, "to_tensor": {}}
    config = {"source": {"type": "images", "path": "big.jpg"}, "transforms": transforms}
    pipeline = assemble(config | {"loader": {"workers": 1}})
    found = profile(pipeline, 0, 3, 10)
    assert "bottleneck is decoding images" in verdict(found, pipeline, cores=1)
    busy = replace(found, stats={**found.stats, "seconds": found.batch_seconds / 99})
    assert "try transforms.cache.before=random_flip," in verdict(busy, pipeline, cores=1)


def test_the_wait_for_a_busy_fetcher_is_the_stores_and_decides_the_advice(
    cache, virtual_time, monkeypatch, tmp_path
):
    def busy(self, ranges, at_hand=Reading.at_hand):
        virtual_time.sleep(5)
        return at_hand(self, ranges)

    monkeypatch.setattr(Reading, "at_hand", busy)
    write("rows.npy", np.zeros((4000, 256), np.int32))
    fsspec.filesystem("memory").put("rows.npy", url := f"memory://{tmp_path.name}/rows.npy")

    def verdict_for(shuffle, at_once=128, **stats):
        loader = {"workers": 0, "shuffle": shuffle, "progress": False}
        storage = {"cache_gb": 0, "requests": at_once}
        config = {"source": {"type": "npy", "path": url}, "storage": storage}
        pipeline = assemble(config | {"loader": loader})
        found = profile(pipeline, 0, 3, 100)
        figures = {"requests": 100, "retries": 0, "bytes_fetched": 100_000} | stats
        return verdict(replace(found, stats=found.stats | figures), pipeline, cores=2)

    by_row = "the store (100% of the work): try loader.shuffle_block=auto"
    assert by_row in verdict_for(shuffle=True)
    assert by_row in verdict_for(shuffle=True, retries=10)
    assert "try storage.requests=64" in verdict_for(shuffle=False, retries=10)
    assert "try storage.requests=256" in verdict_for(shuffle=False)
    assert "unlikely to help" in verdict_for(shuffle=False, at_once=256)
    assert "for the store" in verdict_for(shuffle=False, bytes_fetched=0)
    assert "bottleneck is reading" in verdict_for(shuffle=True, bytes_fetched=0, requests=0)


def test_workers_are_no_cure_for_a_slow_hand_over(virtual_time):
    pipeline = assemble({"source": {"type": "synthetic"}, "loader": {"workers": 0}})
    found = profile(pipeline, 0, 3, 10)
    slow = replace(found, stages=[*found.stages[:-1], StageTime(HAND_OVER, 0.01, 0.01)])
    assert "try loader.batch_size=128," in verdict(slow, pipeline, cores=2)
    pinned = assemble({"source": {"type": "synthetic"}, "loader": {"pin_memory": True}})
    assert "batch_size" not in verdict(slow, pinned, cores=2)


def test_a_cluster_is_recommended_where_the_cores_are_the_limit(virtual_time):
    def spin(sample):
        virtual_time.work(0.04)
        return sample

    config = {"source": {"type": "synthetic"}, "loader": {"batch_size": 1, "workers": 0}}
    pipeline = assemble(config, None, [spin])
    found = profile(pipeline, 0.0048, 10, 10)
    assert "mode=ray" not in verdict(found, pipeline, cores=2)
    found.stats.update(mode="process", workers=1)
    assert "or loader.mode=ray loader.workers=11," in verdict(found, pipeline, cores=1)


@pytest.mark.parametrize(
    ("actors", "advice"),
    [
        (1, "room for 1 of 2 actors, so add nodes"),
        (2, "loader.workers=8"),
        (9, "The bottleneck is sending the batches, as the actors are mostly idle: keep images"),
    ],
)
def test_the_advice_on_a_cluster_goes_by_how_busy_its_actors_are(virtual_time, actors, advice):
    config = {"source": {"type": "synthetic"}, "loader": {"batch_size": 1, "workers": 0}}
    pipeline = assemble(config, None, [Planted(0.04)])
    found = replace(profile(pipeline, 0, 10, 10), actors=actors)
    found.stats.update(mode="ray", workers=2, seconds=found.stats["seconds"] / 2)
    assert advice in verdict(found, pipeline, cores=2)
