"""Progress bars and notices. Both go to stderr, and from one rank only."""

import shutil
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO

from tqdm import tqdm

from pipelines.core import ranks
from pipelines.core.errors import printable

_LOG_COLUMNS = 80
_LOG_LINE = "{desc}: {percentage:3.0f}% {n_fmt}/{total_fmt} [{elapsed}<{remaining}, {rate_fmt}]"
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 10.0, 300.0


class Bar(tqdm):  # type: ignore[type-arg]
    # tqdm's monitor is a thread that would outlive the loader.
    monitor_interval = 0


def reset_lock() -> None:
    """tqdm's own lock would fix multiprocessing's start method before the script has chosen one."""
    Bar.set_lock(threading.RLock())


reset_lock()


class _Logged(Bar):
    """For a log file: whole lines, at the start, at the end, and ever more rarely in between."""

    _pause, _due = _FIRST_PAUSE_SECONDS, 0.0

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None and time.monotonic() >= self._due:
            print(self, file=sys.stderr, flush=True)
            self._due = time.monotonic() + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)

    def clear(self, nolock: bool = False) -> None:
        pass

    def close(self) -> None:
        if not self.disable:
            if self.leave:
                print(self, file=sys.stderr, flush=True)
            self.leave = False
        super().close()


def bar(
    label: str, *, unit: str, shown: bool, total: int | None = None, any_rank: bool = False
) -> Bar:
    """A progress bar. `any_rank` is for work that one rank does on behalf of all."""
    in_notebook = "ipykernel" in sys.modules
    watched = sys.stderr.isatty() or in_notebook
    options: dict[str, Any] = {"unit_scale": True} if unit == "B" else {}
    return (Bar if watched else _Logged)(
        desc=label,
        total=total,
        unit=unit if options else f" {unit}",
        disable=not (shown and (any_rank or ranks.is_first())),
        file=sys.stderr,
        mininterval=0.1 if sys.stderr.isatty() else 1.0,
        miniters=1,
        ncols=None if sys.stderr.isatty() else _LOG_COLUMNS,
        smoothing=0.3 if watched else 0,
        bar_format=None if watched or not total else _LOG_LINE,
        **options,
    )


def notice(message: str, *, any_rank: bool = False) -> None:
    if any_rank or ranks.is_first():
        Bar.write(fitted(printable(message), sys.stderr), file=sys.stderr)


def fitted(text: str, stream: TextIO) -> str:
    """Broken between words for a terminal. A log keeps whole lines, for grep."""
    if not stream.isatty():
        return text
    width = shutil.get_terminal_size().columns
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, text.split("\n")))


@contextmanager
def bar_if_slow(label: str, *, unit: str, shown: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function that counts. A bar appears only if the work takes some time."""
    began, done, counter = time.monotonic(), 0, None

    def count(amount: int) -> None:
        nonlocal done, counter
        done += amount
        if counter is None and time.monotonic() - began > 1:
            counter = stack.enter_context(bar(label, unit=unit, shown=shown))
        if counter is not None:
            counter.update(done - counter.n)

    with ExitStack() as stack:
        yield count
