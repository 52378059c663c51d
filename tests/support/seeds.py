"""Seeds for tests that draw their cases at random: a few by default, and many on request."""

import itertools
import os
import time
from collections.abc import Iterator


def seeds(quick: int) -> Iterator[int]:
    """`quick` seeds, or as many as the caller gets through in PIPELINES_FUZZ_SECONDS.

    They count up from PIPELINES_FUZZ_SEED. Use it as `for seed in seeds(20):`, since the seed is
    printed when a failure leaves that loop.
    """
    first = int(os.environ.get("PIPELINES_FUZZ_SEED") or 0)
    seconds = float(os.environ.get("PIPELINES_FUZZ_SECONDS") or 0)
    deadline = time.monotonic() + seconds
    for seed in itertools.count(first) if seconds else range(first, first + quick):
        try:
            yield seed
        except GeneratorExit:
            print(f"To begin with the case that failed, set PIPELINES_FUZZ_SEED={seed}")
            raise
        if seconds and time.monotonic() > deadline:
            return
