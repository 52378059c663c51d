import hashlib
import random

import numpy as np
import pytest

from pipelines.storage.file_set import FileSet
from pipelines.system import descriptors
from tests.helpers import write
from tests.support.stores import new_store


@pytest.mark.parametrize("largest", [9, 4096, 5000, 300_000])
def test_a_fingerprint_is_of_the_sizes_and_of_probes_into_the_joined_files(largest):
    rng = random.Random(largest)
    contents = [rng.randbytes(rng.choice([0, largest, rng.randrange(largest)])) for _ in range(40)]
    files = FileSet(new_store(), [write(str(n), data) for n, data in enumerate(contents)])
    joined, sizes = b"".join(contents), np.array(list(map(len, contents)), "<i8")
    probes = (
        joined[at : at + 4096] for at in range(0, len(joined), max(4096, -(-len(joined) // 256)))
    )
    assert files.fingerprint() == hashlib.sha256(sizes.tobytes() + b"".join(probes)).hexdigest()


def test_a_second_start_reads_nothing_of_large_files_for_their_fingerprint(cache, monkeypatch):
    path = write("a", bytes(20 << 20))
    expected = FileSet(new_store(), [path]).take_fingerprint(cache)
    monkeypatch.setattr(descriptors, "open_for_reading", None)
    assert FileSet(new_store(), [path]).take_fingerprint(cache) == expected
