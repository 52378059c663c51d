"""The global generators of `random`, NumPy and torch, which other people's code may draw from.

They belong to the whole process, so only the training loop's own thread or a worker process may
touch them. Any other thread would race with the loop. The loop's thread is taken to be the main
one, or one that has built a loader, as under Ray.
"""

import random
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from pipelines.core.progress import notice

_SECONDS_FOR_A_DRAW = 1.0

_this_thread = threading.local()


def claim() -> None:
    """Makes this thread a training loop's, unless it is a worker."""
    vars(_this_thread).setdefault("may_touch", True)


def set_may_touch(allowed: bool) -> None:
    _this_thread.may_touch = allowed


def is_worker_thread() -> bool:
    return getattr(_this_thread, "may_touch", None) is False


def may_touch() -> bool:
    allowed: bool | None = getattr(_this_thread, "may_touch", None)
    return threading.current_thread() is threading.main_thread() if allowed is None else allowed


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
            or _comparable(now._numpy) != _comparable(self._numpy)
            or not (self._torch is None or self._torch.equal(now._torch))
        )


def _comparable(state: Iterable[Any]) -> list[Any]:
    return [each.tobytes() if isinstance(each, np.ndarray) else each for each in state]


@contextmanager
def borrowed() -> Iterator[None]:
    """Puts the generators back as they were."""
    before = Snapshot()
    try:
        yield
    finally:
        before.restore()


@contextmanager
def watched() -> Iterator[None]:
    """For a thread that may not touch them. It cannot tell its own draws from the loop's."""
    before = None if getattr(_this_thread, "was_told", False) else Snapshot()
    yield
    if before and before.is_outdated():
        _this_thread.was_told = True
        notice(
            "The loader is iterated on another thread than built it, so it leaves the global "
            "generators alone. If the source or a transform draws from them, batches cannot be "
            "reproduced, and ranks that share a running generator may lose samples. A cache step "
            "keeps only what was made while nothing drew.\n"
            "Pass loader.mode=process and some loader.workers, which are seeded."
        )


def are_locked() -> bool:
    """In a forked child: whether a thread of the parent was in the middle of a draw."""
    lock = np.random.get_bit_generator().lock  # type: ignore[attr-defined]
    if not lock.acquire(blocking=False):
        return True
    lock.release()
    if not (torch := sys.modules.get("torch")):
        return False
    # torch hides its lock. A draw, unlike reading the state, waits for it without the GIL.
    probe = threading.Thread(target=partial(torch.rand, 1, device="cpu"), daemon=True)
    probe.start()
    probe.join(_SECONDS_FOR_A_DRAW)
    return probe.is_alive()
