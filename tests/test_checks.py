import io
import random
import threading
import time
from pathlib import Path

import h5py
import numpy as np
import pandas
import pytest
import webdataset
from helpers import Arrays, loader_of, noise, write
from torchvision.transforms import v2

from pipelines.components.discovery import import_plugins
from pipelines.components.registry import SOURCES, TRANSFORMS
from pipelines.testing import check_source, check_transform


def shipped(registry):
    import_plugins([])
    files = {
        f"pipelines_plugin_{path.stem}"
        for path in (Path(__file__).parents[1] / "plugins").glob("*.py")
    }
    return sorted(
        name
        for name, factory in registry.factories.items()
        if factory.__module__.startswith("pipelines.") or factory.__module__[:-9] in files
    )


def write_every_format():
    frame = pandas.DataFrame({"n": range(60), "text": [f"row {n}" for n in range(60)]})
    frame.to_csv("a.csv", index=False)
    frame.to_csv("a.tsv", index=False, sep="\t")
    frame.to_json("a.jsonl", orient="records", lines=True)
    frame.to_parquet("a.parquet", row_group_size=7)
    write("a.txt", "\n".join(frame["text"]))
    write("a.npy", np.arange(120).reshape(60, 2))
    with h5py.File("a.h5", "w") as file:
        file["n"] = np.arange(60)
    with webdataset.TarWriter("a.tar") as writer:
        for n in range(20):
            write(f"{n % 2}/{n}.png", noise(5, 5 + n, n))
            writer.write({"__key__": str(n), "png": noise(5, 5, n), "cls": n})


@pytest.mark.parametrize("name", shipped(SOURCES))
def test_every_shipped_source_passes(name):
    write_every_format()
    both = {"a": {"type": "tsv", "path": "a.tsv"}, "b": {"type": "csv", "path": "a.csv"}}
    options = {"synthetic": {}, "mix": {"sources": both}}.get(name, {"path": "."})
    check_source(loader_of({"type": name, **options}).source)


def test_existing_data_passes():
    check_source(pandas.DataFrame({"n": [1.0, np.nan]}))
    check_source([(n, str(n)) for n in range(5)])


SAMPLES = [
    {
        "image": noise(20, 24, n).astype(np.float32),
        "ids": np.array([*range(1, n + 2), 0]),
        "text": "é" * n,
    }
    for n in range(4)
]
OPTIONS = {
    "cast": {"dtype": "float64"},
    "pad": {"fields": "ids"},
    "select": {"fields": "ids"},
    "tokenize": {"fields": "text", "tokenizer": "bytes"},
    "trim": {"fields": "ids"},
} | {name: {"size": 8} for name in ("scale", "center_crop", "random_crop", "random_resized_crop")}


@pytest.mark.parametrize("name", sorted(set(shipped(TRANSFORMS)) - {"cache"}))
def test_every_shipped_transform_passes(name):
    check_transform(TRANSFORMS.factories[name](**OPTIONS.get(name, {})), SAMPLES)


def test_a_random_torchvision_transform_passes():
    check_transform(v2.RandomCrop(4), {"image": noise(9, 9)})


class Good:
    def __len__(self):
        return 100

    def read(self, indices):
        return {"n": np.arange(100)[indices]}


class TooLong(Good):
    def __len__(self):
        return 101


class Sorts(Good):
    def read(self, indices):
        return super().read(np.sort(indices))


class DropsRepeats(Good):
    def read(self, indices):
        return {"n": list(dict.fromkeys(indices.tolist()))}


class Noisy(Good):
    def read(self, indices):
        return {"n": indices + np.random.rand()}


class HoldsALock(Good):
    def __init__(self):
        self.lock = threading.Lock()


class SharesAPosition(Good):
    def __init__(self):
        self.file = io.BytesIO(bytes(range(100)))

    def read(self, indices):
        found = []
        for index in indices:
            self.file.seek(index)
            time.sleep(0.0001)
            found.append(self.file.read(1))
        return {"n": found}


class MiscountsFiles(Good):
    file_sizes = (50, 49)


@pytest.mark.parametrize(
    ("source", "finding"),
    [
        (TooLong(), "length: TooLong.read failed on the samples 100: IndexError"),
        (Sorts(), 'order: "n" of sample 99 is'),
        (DropsRepeats(), "repeats: DropsRepeats.read returned"),
        (Noisy(), "determinism: .* when read again"),
        (HoldsALock(), "pickling: TypeError"),
        (SharesAPosition(), "thread safety: .* on threads"),
        (MiscountsFiles(), "optional members: file_sizes adds up to 99"),
        (Arrays(n=[]), "length: .* empty"),
        (iter([1]), "length: it has no length"),
    ],
)
def test_a_faulty_source_is_caught_for_its_fault_alone(source, finding):
    with pytest.raises(AssertionError, match=f"- {finding}") as caught:
        check_source(source)
    assert str(caught.value).count("\n- ") == 1


def test_threads_can_be_left_out():
    check_source(SharesAPosition(), threads=False)


def jitter(sample, rng):
    sample["n"] += rng.normal()
    return sample


class Counts:
    calls = 0

    def __call__(self, sample):
        self.calls += 1
        return {"n": self.calls}


class Centres:
    def transform_batch(self, columns, draws):
        return {"n": np.array(columns["n"]) - np.mean(columns["n"])}


class KeepsScratch:
    def __call__(self, sample):
        self.scratch = sample["n"]
        time.sleep(0.0001)
        return {"n": self.scratch}


@pytest.mark.parametrize(
    ("transform", "finding"),
    [
        (lambda sample: None, "result: .* returned NoneType"),
        (lambda sample: {"n": random.random()}, "determinism: it draws from a global"),
        (Counts(), "determinism: .* the second time"),
        (Centres(), "order: .* in other company"),
        (lambda sample: sample, "pickling"),
        (KeepsScratch(), "thread safety"),
    ],
)
def test_a_faulty_transform_is_caught_for_its_fault_alone(transform, finding):
    samples = [{"n": float(n)} for n in range(8)]
    check_transform(jitter, samples)
    with pytest.raises(AssertionError, match=f"- {finding}") as caught:
        check_transform(transform, samples)
    assert str(caught.value).count("\n- ") == 1
