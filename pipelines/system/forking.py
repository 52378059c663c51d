"""How worker processes start: by a fork where there is one, and else spawned."""

import multiprocessing
import os
from collections.abc import Callable


def start_method() -> str:
    if not hasattr(os, "fork"):
        return "spawn"
    # Asking for the default context would fix it, and break a later set_start_method.
    chosen = multiprocessing.get_start_method(allow_none=True)
    return chosen or multiprocessing.get_all_start_methods()[0]


def before_fork(handler: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=handler)


def in_forked_child(handler: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=handler)
