import numpy as np
import pytest

from pipelines import ConfigError
from tests.helpers import write
from tests.support.drafts import Drafted
from tests.support.token_files import ids, write_bare, write_llmc, write_megatron

IDS = ids(2048)


@pytest.mark.parametrize(
    ("writer", "is_guessed"),
    [
        (lambda: write_bare("d/a.bin", IDS), True),
        (lambda: write_bare("d/a.bin", IDS, "uint32"), True),
        (lambda: write("d/olmo.npy", IDS.astype("uint16").tobytes()), True),
        (lambda: write("d/a.npy", IDS.astype("uint16")), False),
        (lambda: write_llmc("d/a.bin", IDS), False),
        (lambda: write_megatron("d/a", [IDS]), False),
    ],
)
def test_ids_come_as_they_were_saved(writer, is_guessed):
    writer()
    drafted = Drafted()
    assert np.array_equal(np.ravel(drafted.column("input_ids")), IDS)
    assert ("a wrong one gives wrong ids" in drafted.unsure) == is_guessed
    assert "Not read" not in drafted.unsure


def test_a_models_weights_are_no_tokens():
    write("d/pytorch_model.bin", b"PK\3\4" + bytes(4092))
    with pytest.raises(ConfigError, match=r"no shipped source reads pytorch_model\.bin"):
        Drafted()
