"""The global generators of `random`, NumPy and torch, which other people's code may draw from.

They belong to the whole process, so only the training loop's own thread or a worker process may
touch them. A worker thread would race with the loop and with its fellows.
"""

import random
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_this_thread = threading.local()


def forbid_on_this_thread() -> None:
    _this_thread.forbidden = True


def may_touch() -> bool:
    return not getattr(_this_thread, "forbidden", False)


def seed_all(key: int) -> None:
    # All three are Mersenne Twisters, which would give the same numbers for the same seed.
    random.seed(key)
    np.random.seed(key >> 32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(key & 0xFFFFFFFF)  # manual_seed would seed CUDA too


def seed_own_generators(objects: Iterable[Any]) -> None:
    """Ties those that have generators of their own, as albumentations' have, to a global one."""
    for each in objects:
        if hasattr(each, "set_random_seed"):
            each.set_random_seed(random.getrandbits(32))


class Snapshot:
    def __init__(self) -> None:
        torch = sys.modules.get("torch")
        self._python = random.getstate()
        self._torch = torch.get_rng_state() if torch else None
        self._numpy: Any = np.random.get_state()

    def restore(self) -> None:
        random.setstate(self._python)
        np.random.set_state(self._numpy)
        if self._torch is not None:
            sys.modules["torch"].set_rng_state(self._torch)

    def is_outdated(self) -> bool:
        """Whether anything has been drawn since."""
        now = Snapshot()
        return (
            now._python != self._python
            or not all(map(np.array_equal, now._numpy, self._numpy))
            or not (self._torch is None or self._torch.equal(now._torch))
        )


@contextmanager
def borrowed() -> Iterator[None]:
    """Puts the generators back as they were."""
    before = Snapshot()
    try:
        yield
    finally:
        before.restore()
