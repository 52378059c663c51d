import numpy as np
import pytest
import torch

from pipelines.core.work import Work
from pipelines.sources.capabilities import capabilities_of
from pipelines.sources.existing.recognition import adapt
from tests.helpers import Arrays, column, loader_of, write


def true_of(data):
    found = vars(capabilities_of(adapt(data, "train")))
    return {name for name, value in found.items() if value is True}


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (Arrays(n=[1]), ""),
        (np.arange(3), "is_trusted is_existing has_fingerprint"),
        ([1, 2], "is_existing has_items makes_items knows_columns"),
        (
            torch.utils.data.TensorDataset(torch.arange(3)),
            "is_trusted is_existing has_items has_fingerprint",
        ),
        (iter([1]), "is_existing is_stream is_single_pass has_fingerprint"),
    ],
)
def test_each_kind_of_data_has_its_capabilities(data, expected):
    assert true_of(data) == set(expected.split())


def test_a_format_of_ours_is_trusted_and_one_from_a_plugin_is_not():
    npy = loader_of({"type": "npy", "path": write("a.npy", np.arange(3))}).source
    text = loader_of({"type": "text", "path": write("a.txt", "x")}).source
    shared = {"has_fingerprint", "locates", "reads_ahead", "keeps_files"}
    assert true_of(npy) == shared | {
        "is_trusted",
        "knows_lengths",
        "reads_fields",
        "has_deferred_read",
    }
    assert true_of(text) == shared | {"knows_folders"}


class LooksLikeOurs(Arrays):
    work = Work.LIGHT

    def origins(self, indices):
        raise AssertionError

    read_deferred = origins


def test_no_attribute_makes_a_plugin_pass_for_ours():
    source = LooksLikeOurs(n=[4, 5])
    assert true_of(source) == set()
    assert column(loader_of(source, with_index=True), "_index") == [0, 1]
