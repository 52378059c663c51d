"""Signals that interrupt the main thread: Ctrl-C where Python would swallow it, and time limits."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

_SECONDS_TO_LEAVE_A_FINALISER = 0.01


@cache
def redeliver_lost_interrupts() -> None:
    """Batches and workers are freed by finalisers, which may run anywhere in the training loop."""
    usual = sys.unraisablehook

    def hook(unraisable: Any) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            timer = threading.Timer(_SECONDS_TO_LEAVE_A_FINALISER, _interrupt_main_thread)
            with suppress(RuntimeError):  # the interpreter is ending
                return timer.start()
        usual(unraisable)
        return None

    sys.unraisablehook = hook


def _interrupt_main_thread() -> None:
    main = threading.main_thread().ident
    if main and hasattr(signal, "pthread_kill"):  # which also ends a wait
        signal.pthread_kill(main, signal.SIGINT)
    else:
        _thread.interrupt_main()


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """For what must not be left half done. A Ctrl-C takes effect after it."""
    usual, arrived = signal.getsignal(signal.SIGINT), []
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda *details: arrived.append(details))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if arrived:
        usual(*arrived[0])


class Overdue(BaseException):
    """Not an `Exception`, which the code that it interrupts might catch."""


def can_limit_time() -> bool:
    return hasattr(signal, "SIGURG") and threading.current_thread() is threading.main_thread()


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raises `Overdue` in code that has to stay on this thread, if `can_limit_time`.

    It takes SIGURG, since trainers and test runners use the alarm and the user signals.
    """
    is_active = True

    def interrupt(*_: object) -> None:
        if is_active:
            raise Overdue

    timer = threading.Timer(seconds, signal.pthread_kill, [threading.get_ident(), signal.SIGURG])
    usual = signal.signal(signal.SIGURG, interrupt)
    try:
        timer.start()
        yield
    finally:
        is_active = False
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGURG, usual or signal.SIG_DFL)
