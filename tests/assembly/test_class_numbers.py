import json
from pathlib import Path

import numpy as np
import pytest

from pipelines import DataError
from tests.helpers import Arrays, column, loader_of, write


def test_a_sample_with_no_class_is_no_class():
    source = Arrays(label=[0.0, 1.0, np.nan, 1.0])
    with pytest.raises(DataError, match="Sample 2: it has no class"):
        loader_of(source, balance="label")
    assert column(list(loader_of(source, balance="label", on_error="skip")), "label") == [0, 1] * 2


class LabelsInAFile:
    targets = (0, 1) * 5

    def __init__(self):
        self.labels = json.loads(Path("labels.json").read_text())

    def __len__(self):
        return 10

    def __getitem__(self, index):
        return index, self.labels[index]


def test_a_datasets_classes_are_what_it_returns_today():
    for labels in ([0] * 9 + [1], [1] + [0] * 9):
        write("labels.json", json.dumps(labels))
        ((_, drawn_labels),) = loader_of({"_target_": f"{__name__}.LabelsInAFile"}, balance="1")
        assert drawn_labels.sum() == 5
