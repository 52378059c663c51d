import os

import pytest

from pipelines.system import descriptors
from pipelines.system.address_space import map_file, will_need_part
from pipelines.system.usage import storage_reads

SIZE = 40 << 20
HINTS = {
    "descriptor": lambda descriptor: descriptors.prefetch(descriptor, 0, SIZE),
    "mapping": lambda descriptor: will_need_part(
        map_file(descriptor, SIZE, writable=False), 0, SIZE
    ),
}


@pytest.mark.skipif(not descriptors.CAN_PREFETCH, reason="the system takes no hints")
@pytest.mark.parametrize("through", HINTS)
def test_a_long_hint_fetches_all_of_its_range(tmp_path, through):
    with open(tmp_path / "data", "w+b", 0) as file:
        file.write(os.urandom(SIZE))
        os.fsync(descriptor := file.fileno())

        def blocks_read_by(action):
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            before = storage_reads() or 0
            action(descriptor)
            return (storage_reads() or 0) - before

        whole = blocks_read_by(lambda _: os.pread(descriptor, SIZE, 0))
        if not whole:
            pytest.skip("this file system reads from no disk")
        assert blocks_read_by(HINTS[through]) >= 0.9 * whole
