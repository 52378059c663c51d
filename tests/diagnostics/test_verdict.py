import re
import time
from dataclasses import replace

import pytest
import simplejpeg
from PIL import Image

from pipelines.assembly.pipeline import assemble
from pipelines.diagnostics.profiling import profile
from pipelines.diagnostics.verdict import verdict
from tests.helpers import noise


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
    assert "bottleneck is decoding pictures" in verdict(found, pipeline, cores=1)
    busy = replace(found, stats={**found.stats, "seconds": found.batch_seconds / 99})
    assert "try transforms.cache.before=random_flip," in verdict(busy, pipeline, cores=1)
