import numpy as np
import pytest

import pipelines
from pipelines import ConfigError, DataError
from tests.helpers import Arrays, column, loader_of


class Returns:
    def __init__(self, result):
        self.result = result

    def __len__(self):
        return 2

    def read(self, indices):
        return self.result


def test_a_source_that_returns_too_few_items_is_caught():
    with pytest.raises(DataError, match='returned 1 items in "x" for 2 indices'):
        list(loader_of(Returns({"x": [1]})))
    with pytest.raises(ConfigError, match="returned list"):
        list(loader_of(Returns([1, 2])))


def test_batches_never_share_a_plugins_memory():
    own = np.zeros((2, 3))

    def add_one(sample):
        sample["y"] += 1
        return sample

    loader = pipelines.build(
        {"loader": {"workers": 0}}, source=Returns({"x": own, "y": list(own)}), transforms=[add_one]
    )
    (batch,) = loader
    batch["x"] += 1
    assert batch["y"].sum() == batch["x"].sum() == 6
    assert not own.any()


def test_a_plugins_own_attributes_are_not_taken_for_optional_members():
    source = Arrays(ids=[[1], [1, 2]], label=[0, 1])
    source.wrapped = source.lengths = source.column = source.origins = np.zeros(2)
    loader = loader_of(source, {"pad": {}}, max_tokens=4, balance="label", with_index=True)
    assert sorted(column(list(loader), "_index")) == [0, 1]
    assert loader.source is source


@pytest.mark.parametrize("is_new", [False, True])
def test_what_a_source_reads_is_copied_unless_it_is_said_to_be_new(is_new):
    source = Returns({"x": np.arange(2)})
    source.gives_new_values = is_new
    batch = next(iter(loader_of(source)))
    assert np.shares_memory(batch["x"].numpy(), source.result["x"]) == is_new


class Checksummed:
    def __init__(self, error):
        self.error = error

    def __len__(self):
        return 8

    def locate(self, index):
        return f"a.rec, row {index}"

    def read(self, indices):
        if 5 in indices:
            raise self.error
        return {"n": indices}


class OwnError(DataError):
    pass


@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize(
    ("error", "told"),
    [
        (DataError("bad checksum"), "a.rec, row 5: bad checksum"),
        (DataError("a.rec, byte 40: bad checksum"), "a.rec, byte 40: bad checksum"),
        (OwnError("bad checksum"), "bad checksum"),
    ],
)
def test_a_plugins_error_gets_a_place_if_it_lacks_one(error, told, batch_size, capsys):
    with pytest.raises(type(error), match=f"^{told}$"):
        list(loader_of(Checksummed(error), batch_size=batch_size))
    loader = loader_of(Checksummed(error), batch_size=batch_size, on_error="skip")
    assert column(loader, "n") == [0, 1, 2, 3, 4, 6, 7]
    assert f"Skipped: {told}\n" in capsys.readouterr().err


def test_another_error_met_while_looking_for_the_place_is_a_bad_sample_too():
    class TwoFaults(Checksummed):
        def read(self, indices):
            return super().read(indices) | {"ratio": [1 / (n - 4) for n in indices.tolist()]}

    loader = loader_of(TwoFaults(DataError("bad checksum")), batch_size=4, on_error="skip")
    assert column(loader, "n") == [0, 1, 2, 3, 6, 7]
