"""Ctrl-C where Python would swallow it: in finalisers, generators that close, and fork handlers."""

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
