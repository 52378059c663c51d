"""Ctrl-C while the command still imports this package, before `main` can catch it."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130


@contextmanager
def quitting_on_ctrl_c() -> Iterator[None]:
    """A program that imports the package is left to handle Ctrl-C in its own way."""
    if not _is_command() or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _quit)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _quit(*_: object) -> None:
    # Not by an exception, which a library that is half imported may swallow or turn into another.
    os.write(2, b"Interrupted.\n")
    os._exit(INTERRUPTED)


def _is_command() -> bool:
    """Whether Python was started on the console script, `-m pipelines` or the checkout's run.py."""
    threading = sys.modules.get("threading")
    if threading and threading.current_thread() is not threading.main_thread():
        return False
    if not 0 < len(sys.argv) < len(sys.orig_argv):
        return False
    program = sys.orig_argv[-len(sys.argv)]
    run_py = os.path.realpath(os.path.join(os.path.dirname(__file__), "..", "..", "run.py"))
    names = ("pipelines", "-mpipelines", "pipelines.exe")
    return os.path.basename(program) in names or os.path.realpath(program) == run_py
