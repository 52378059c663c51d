"""Progress bars and notices. Both go to stderr, and from one rank only."""

import sys
import threading
from typing import Any

from tqdm import tqdm

from pipelines import ranks
from pipelines.errors import printable

_SECONDS_BETWEEN_LOG_LINES = 10.0


class Bar(tqdm):  # type: ignore[type-arg]
    # tqdm's monitor is a thread that would outlive the loader.
    monitor_interval = 0


# tqdm's own lock would fix multiprocessing's start method before the script has chosen one.
Bar.set_lock(threading.RLock())


def bar(
    label: str, *, unit: str, shown: bool, total: int | None = None, any_rank: bool = False
) -> Bar:
    """A progress bar. `any_rank` is for work that one rank does on behalf of all."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    in_bytes: dict[str, Any] = {"unit_scale": True} if unit == "B" else {}
    return Bar(
        desc=label,
        total=total,
        unit=unit if in_bytes else f" {unit}",
        disable=not (shown and (any_rank or ranks.is_first())),
        file=sys.stderr,
        mininterval=0.1 if watched else _SECONDS_BETWEEN_LOG_LINES,
        miniters=1,
        **in_bytes,
    )


def notice(message: str, *, any_rank: bool = False) -> None:
    if any_rank or ranks.is_first():
        Bar.write(printable(message), file=sys.stderr)
