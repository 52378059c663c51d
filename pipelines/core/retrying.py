"""Tries again after the errors that network storage gives now and then."""

import errno
import time
from collections.abc import Callable
from typing import Any, TypeVar

from pipelines.core.errors import first_line, is_outage
from pipelines.core.progress import notice

T = TypeVar("T")

PAUSES = (0.1, 0.5, 2.0)
_TRANSIENT = {
    errno.EAGAIN, errno.EBUSY, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.EINTR, errno.EIO,
    errno.ENETDOWN, errno.ENETUNREACH, errno.ENOTCONN, errno.ESTALE,
}  # fmt: skip


def retried(attempt: Callable[..., T], *arguments: Any) -> T:
    for pause in PAUSES:
        try:
            return attempt(*arguments)
        except Exception as error:
            if not _is_transient(error):
                raise
            notice(f"Trying again in {pause:g} s: {first_line(str(error))}", any_rank=True)
            time.sleep(pause)
    return attempt(*arguments)


def may_pass(error: BaseException) -> bool:
    """Whether it says more about the machine or the store at this moment than about the data."""
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, MemoryError):
        cause = cause.__cause__
    return cause is not None or _is_transient(error) or is_outage(error)


def is_out_of_descriptors(error: BaseException) -> bool:
    """No file and no sample is to blame for that."""
    cause = _system_error(error)
    return cause is not None and cause.errno in (errno.EMFILE, errno.ENFILE)


def _is_transient(error: BaseException) -> bool:
    cause = _system_error(error)
    return cause is not None and (
        cause.errno in _TRANSIENT or isinstance(cause, TimeoutError | ConnectionError)
    )


def _system_error(error: BaseException | None) -> OSError | None:
    """Looks through our own errors to what they were raised for."""
    while error is not None and not isinstance(error, OSError):
        error = error.__cause__
    return error
