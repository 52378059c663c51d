import numpy as np
import pytest

from pipelines.sources.numbering import Numbering


@pytest.mark.parametrize(
    "sizes", [[5], [4, 4, 4], [1, 7, 1, 1, 2], [8, 9, 8, 31, 16, 8], [7, 5, 100], [3, 0, 0, 4, 0]]
)
def test_each_sample_is_found_in_its_file(sizes):
    files, rows = Numbering(np.array(sizes)).locate(np.arange(sum(sizes)))
    expected = [(file, row) for file, size in enumerate(sizes) for row in range(size)]
    assert list(zip(files.tolist(), rows.tolist(), strict=True)) == expected
