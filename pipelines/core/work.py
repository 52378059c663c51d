"""What a component spends its time on, which decides where it runs."""

import inspect
from enum import IntEnum
from functools import cache

from pipelines.core.errors import quoted
from pipelines.core.progress import notice


class Work(IntEnum):
    """That of a whole job is the greatest among its components."""

    LIGHT = 0
    """Over in microseconds, or holds the GIL and costs as much to send as to redo."""
    NATIVE = 1
    """Long calls that release the GIL."""
    WAITING = 2
    """Sleeps on I/O."""
    UNKNOWN = 3
    """Anything: it may hold the GIL, be unsafe on threads, or draw from global generators."""


def work_of(component: object) -> Work:
    """A component's `work`, which may be a `Work` or its name."""
    # Statically: a wrapper that forwards attributes does more than what it wraps.
    declared = inspect.getattr_static(component, "work", None)
    if isinstance(declared, str):
        return _named(declared)
    return declared if isinstance(declared, Work) else Work.UNKNOWN


@cache
def _named(name: str) -> Work:
    """Not refused, since other people's objects may have such an attribute for their own ends."""
    if name.upper() not in Work.__members__:
        notice(
            f"A component has work = {quoted(name)}, which is ignored: it may run in processes.\n"
            'Set it to "light", "native" or "waiting".'
        )
    return Work.__members__.get(name.upper(), Work.UNKNOWN)
