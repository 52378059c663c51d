"""Lets the ranks of a stream tell each other, before each step, whether they have a batch."""

import sys
import threading
from datetime import timedelta
from functools import cache
from typing import Any

from pipelines.errors import DataError, first_line
from pipelines.progress import notice
from pipelines.ranks import Placement

_SECONDS_BEFORE_A_NOTICE = 60.0


class RollCall:
    def __init__(self) -> None:
        import torch.distributed as distributed

        self._group = _with_notice(_side_group, distributed.group.WORLD)

    @staticmethod
    def is_possible(place: Placement) -> bool:
        """Whether the process group consists of just the ranks that share the data."""
        distributed = sys.modules.get("torch.distributed")
        if not (distributed and distributed.is_available() and distributed.is_initialized()):
            return False
        return place == (distributed.get_rank(), distributed.get_world_size())

    def __call__(self, *numbers: int) -> list[tuple[int, int]]:
        """The least and the most that any rank said, for each number."""
        import torch
        import torch.distributed as distributed

        said = torch.tensor([(-int(number), int(number)) for number in numbers])
        _with_notice(distributed.all_reduce, said, distributed.ReduceOp.MAX, self._group)
        return [(-least, most) for least, most in said.tolist()]


@cache
def _side_group(world: Any) -> Any:
    """On the CPU and apart from the training loop's collectives, whatever their back end."""
    import torch.distributed as distributed

    return distributed.new_group(backend="gloo", timeout=timedelta(minutes=30))


def _with_notice(collective: Any, *arguments: Any) -> Any:
    text = "Waiting for the other ranks. All ranks must go through a stream together."
    timer = threading.Timer(_SECONDS_BEFORE_A_NOTICE, notice, [text], {"any_rank": True})
    timer.daemon = True
    timer.start()
    try:
        return collective(*arguments)
    except RuntimeError as error:
        raise DataError(
            f"Another rank has left the stream: {first_line(str(error))}\n"
            "See its error, and let all ranks take the same steps."
        ) from error
    finally:
        timer.cancel()
