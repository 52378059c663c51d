import io
import threading

import numpy as np
import pandas
import pytest

from pipelines.components.registry import SOURCES
from pipelines.testing import check_source
from tests.helpers import Arrays, loader_of, write
from tests.support.detection import annotation, write_coco, write_yolo
from tests.support.every_format import write_every_format
from tests.support.plugins import shipped
from tests.support.races import Race


@pytest.mark.parametrize("name", shipped(SOURCES))
def test_every_shipped_source_passes(name):
    write_every_format()
    both = {"a": {"type": "tsv", "path": "a.tsv"}, "b": {"type": "csv", "path": "a.csv"}}
    if name == "coco":
        write_coco("train.json", "train", [annotation(9, 1, [1, 1, 5, 5])])
    if name == "yolo":
        write_yolo(".", {"a": "0 0.5 0.5 0.5 0.5"})
        write("data.yaml", "{train: images/train, nc: 1}")
    special = {"synthetic": {}, "mix": {"sources": both}, "files": {"fields": {"table": "*.?sv"}}}
    special["tokens"] = {"path": write("a.bin", bytes(range(1, 41))), "dtype": "uint8", "window": 4}
    options = special.get(name, {"path": "."})
    check_source(loader_of({"type": name, **options}).source)


def test_existing_data_passes():
    check_source(pandas.DataFrame({"n": [1.0, np.nan]}))
    check_source([(n, str(n)) for n in range(5)])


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
        self.file, self.race = io.BytesIO(bytes(range(100))), Race()

    def read(self, indices):
        found = []
        for index in indices:
            self.file.seek(index)
            with self.race.all_have_written():
                found.append(self.file.read(1))
        return {"n": found}


class OverstatesLengths(Good):
    def read(self, indices):
        return {"n": np.zeros((len(indices), 3))}

    def lengths(self, field):
        return np.full(100, 6)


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
        (OverstatesLengths(), 'optional members: "n" of sample 0 is 3 long, but .* says 6'),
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


class Promising:
    def __init__(self, column, **promises):
        self.column, self.own = column, np.zeros((200, 2))
        vars(self).update(promises)

    def __len__(self):
        return 9

    def read(self, indices):
        columns = {
            "view": lambda: self.own[: len(indices)],
            "rows": lambda: [self.own[0]] * len(indices),
            "text": lambda: ["a"] * len(indices),
            "ragged": lambda: [np.zeros(n) for n in indices],
        }
        return {"x": columns[self.column]()}


@pytest.mark.parametrize(
    ("column", "promise"),
    [
        ("view", {"gives_new_values": True}),
        ("rows", {"gives_new_values": True}),
        ("text", {"fixed_sample_bytes": 8}),
        ("ragged", {"fixed_sample_bytes": 8}),
    ],
)
def test_a_promise_that_is_not_kept_is_caught(column, promise):
    check_source(Promising(column))
    with pytest.raises(AssertionError, match=f'{next(iter(promise))} is set, but .*"x"'):
        check_source(Promising(column, **promise))
