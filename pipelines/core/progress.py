"""Progress bars and notices. Both go to stderr, and from one rank only."""

import re
import shutil
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TextIO

from tqdm import tqdm

from pipelines.core import ranks
from pipelines.core.errors import counted, printable, spelled_size

QUICK_SECONDS = 1.0
"""Work that ends within this time draws no bar."""

_SECONDS_TO_END = 1.0
_LOG_COLUMNS = 80
_LOG_LINE = "{desc}: {percentage:3.0f}% {n_fmt}/{total_fmt} [{elapsed}<{remaining}, {rate_fmt}]"
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 10.0, 300.0


class _UnlessQuick:
    """Acts on a timer. Under tqdm's `delay`, work that is stuck would never show.

    Never make one while holding the bars' lock: the new thread may have to finalise an old bar.
    """

    def __init__(self, action: Callable[[], None]) -> None:
        self._timer = threading.Timer(QUICK_SECONDS, action)
        self._timer.daemon = True
        self._timer.start()

    def cancel(self) -> None:
        self._timer.cancel()
        if self._timer is not threading.current_thread():
            self._timer.join(_SECONDS_TO_END)


class _Task(NamedTuple):
    label: str
    amount: int
    unit: str


def _summed(tasks: list[_Task]) -> str:
    """Listing the sources and listing the targets become "Listing: 24 files"."""
    groups: dict[tuple[str, str], list[_Task]] = {}
    for task in tasks:
        name = task.label.split()[0] if task.unit == "files" else task.label
        groups.setdefault((name, task.unit), []).append(task)
    counts = []
    for (name, unit), group in groups.items():
        labels, amount = {task.label for task in group}, sum(task.amount for task in group)
        counts.append(f"{labels.pop() if len(labels) == 1 else name}: {_spelled(amount, unit)}")
    return "; ".join(counts)


def _spelled(amount: int, unit: str) -> str:
    if unit == "B":
        return spelled_size(amount)
    return counted(amount, re.sub(r"(?<=ch)es$|(?<=x)es$|s$", "", unit), unit)


class _SharedLine:
    """The counts of tasks that ended at once. None of them waits long to be shown."""

    def __init__(self) -> None:
        self._tasks: list[_Task] = []
        self._timer: _UnlessQuick | None = None

    def add(self, task: _Task) -> None:
        with _lock_of_bars():
            is_first = not self._tasks
            self._tasks.append(task)
        if is_first:
            self._timer = _UnlessQuick(self._show)

    def _show(self) -> None:
        with _lock_of_bars():
            if self._tasks:
                notice(_summed(self._tasks), any_rank=True)
            self._tasks = []

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._show()


_SHARED_LINE: ContextVar[_SharedLine | None] = ContextVar("shared line", default=None)


@contextmanager
def quick_tasks_on_one_line() -> Iterator[None]:
    line = _SharedLine()
    token = _SHARED_LINE.set(line)
    try:
        yield
    finally:
        _SHARED_LINE.reset(token)
        line.close()


class Bar(tqdm):  # type: ignore[type-arg]
    """Appears once its work has taken a while. Quick work leaves only its count."""

    # tqdm's monitor is a thread that would outlive the loader.
    monitor_interval = 0
    leaves_count = True
    _is_visible = False

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if not self.disable:
            self._shared_line = _SHARED_LINE.get()
            self._timer = _UnlessQuick(self._appear)

    def _appear(self) -> None:
        with _lock_of_bars():
            if not self.disable:
                self._is_visible = True
                self.display()

    def display(self, msg: str | None = None, pos: int | None = None) -> Any:
        return self._is_visible and super().display(msg, pos)

    def clear(self, nolock: bool = False) -> None:
        if self._is_visible:
            super().clear(nolock)

    def close(self) -> None:
        if self.disable:
            return
        self._timer.cancel()
        if self.leave:
            self._leave()
        super().close()

    def _leave(self) -> None:
        if not self._is_visible:
            self.leave = False
            if self.leaves_count:
                self._leave_count()

    def _leave_count(self) -> None:
        if self._shared_line is None:
            self.write(str(self), file=sys.stderr)
        else:
            self._shared_line.add(_Task(self.desc, int(self.n), self.unit.strip()))


def _lock_of_bars() -> Any:
    return Bar.get_lock()  # type: ignore[no-untyped-call]


def reset_lock() -> None:
    """tqdm's own lock would fix multiprocessing's start method before the script has chosen one."""
    Bar.set_lock(threading.RLock())


reset_lock()


class _Logged(Bar):
    """For a log file: whole lines, when it appears, at the end, and ever more rarely in between."""

    _pause, _due = _FIRST_PAUSE_SECONDS, 0.0

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if self._is_visible and msg is None and time.monotonic() >= self._due:
            print(self, file=sys.stderr, flush=True)
            self._due = time.monotonic() + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)

    def clear(self, nolock: bool = False) -> None:
        pass

    def _leave(self) -> None:
        if self._is_visible:
            print(self, file=sys.stderr, flush=True)
        super()._leave()
        self.leave = False


def bar(
    label: str, *, unit: str, shown: bool, total: int | None = None, any_rank: bool = False
) -> Bar:
    """A progress bar. `any_rank` is for work that one rank does on behalf of all."""
    in_notebook = "ipykernel" in sys.modules
    watched = sys.stderr.isatty() or in_notebook
    options: dict[str, Any] = {"unit_scale": True} if unit == "B" else {}
    return (Bar if watched else _Logged)(
        desc=printable(label),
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


@contextmanager
def bar_if_slow(label: str, *, unit: str, shown: bool) -> Iterator[Callable[[int], object]]:
    """Gives a function that counts. Work that ends at once leaves nothing."""
    with bar(label, unit=unit, shown=shown) as counter:
        counter.leaves_count = False
        yield counter.update


def notice(message: str, *, any_rank: bool = False) -> None:
    if any_rank or ranks.is_first():
        Bar.write(fitted(printable(message), sys.stderr), file=sys.stderr)


class OnceOnly:
    """Gives only the first notice about each subject."""

    def __init__(self, *, any_rank: bool = False) -> None:
        self._any_rank = any_rank
        self._subjects: set[str] = set()

    def notice(self, subject: str, message: str) -> None:
        if subject not in self._subjects:
            self._subjects.add(subject)
            notice(message, any_rank=self._any_rank)


def fitted(text: str, stream: TextIO) -> str:
    """Broken between words for a terminal. A log keeps whole lines, for grep."""
    if not stream.isatty():
        return text
    width = shutil.get_terminal_size().columns
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, text.split("\n")))
