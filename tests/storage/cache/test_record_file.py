import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from pipelines.storage.cache import record_file as records
from tests.helpers import assert_same_batches
from tests.support.cached_pictures import epochs, stored

pytestmark = pytest.mark.usefixtures("pictures")


def test_damage_anywhere_in_the_file_only_costs_misses(cache):
    expected, rng = epochs(), random.Random(0)
    whole = stored(cache).read_bytes()
    for at in [*range(0, 48, 5), *rng.sample(range(len(whole)), 10)]:
        flipped = whole[:at] + bytes([whole[at] ^ 0x18]) + whole[at + 1 :]
        for damaged in (whole[:at], flipped, whole[:at] + bytes(len(whole) - at)):
            stored(cache).write_bytes(damaged)
            assert_same_batches(epochs(), expected)


def test_writers_that_race_and_are_killed_leave_only_right_records(cache):
    script = """
import sys, numpy as np, pathlib
from pipelines.storage.cache.record_file import RecordFile
file = RecordFile(pathlib.Path("records"), 5000, 10**8)
for number in np.random.default_rng(int(sys.argv[1])).permutation(5000):
    file.put(np.array([number]), [np.full(8 * (1 + number % 300), number % 251, np.uint8)])
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, str(n)]) for n in range(3)]
    while not os.path.exists("records") or os.path.getsize("records") < 3 * 10**6:
        time.sleep(0.001)
    for writer in writers:
        writer.send_signal(signal.SIGKILL)
        writer.wait()
    found = records.RecordFile(Path("records"), 5000, 0).get(np.arange(5000))
    assert sum(record is not None for record in found) > 1000
    for number, record in enumerate(found):
        assert record is None or record.tolist() == [number % 251] * 8 * (1 + number % 300)


def test_a_record_that_another_machine_has_appended_over_is_never_served():
    own, other = (np.eye(4, dtype=np.uint64)[at].view(np.uint8) for at in (0, 3))
    file, numbers = records.RecordFile(Path("records"), 2, 10**6), np.array([0])
    file.put(numbers, [own])
    (served,) = file.get(numbers)
    with open("records", "r+b") as shared:
        shared.seek(-len(other), os.SEEK_END)
        shared.write(other)
    assert served.tolist() == own.tolist()
    assert file.get(numbers) == [None]
