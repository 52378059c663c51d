"""Lets the ranks of a stream tell each other, before each step, whether they have a batch."""

import threading
import weakref
from datetime import timedelta
from functools import partial
from typing import Any

from pipelines.core.columns import digest
from pipelines.core.errors import DataError, first_line
from pipelines.core.progress import notice
from pipelines.core.ranks import Placement, in_process_group

_SECONDS_BEFORE_A_NOTICE = 60.0

# Only torch holds the groups, so that `destroy_process_group` ends their threads. One of those
# that is still letting go of a tensor when Python exits aborts the process.
_side_groups: weakref.WeakKeyDictionary[Any, weakref.ref[Any]] = weakref.WeakKeyDictionary()


class RollCall:
    """The ranks of a stream that is not `divided` must agree. Others may end at different steps."""

    def __init__(self, name: str, divided: bool, until_all_end: bool) -> None:
        self._name, self._divided, self._until_all_end = name, divided, until_all_end

    @staticmethod
    def is_possible(place: Placement) -> bool:
        """Whether the process group consists of just the ranks that share the data."""
        return place == in_process_group()

    def check_start(self, firsts: list[Any]) -> None:
        (fewest, _), (least, most) = self._ask(len(firsts), int(digest(firsts)[:15], 16))
        if least != most and not self._divided:
            raise self._unequal("start with different samples")
        if not fewest:
            raise DataError(
                f"The stream {self._name} is empty on some rank.\nGive it some samples."
            )

    def agree(self, has_batch: bool, has_more: bool) -> tuple[bool, bool]:
        """Whether this step takes place, and whether another follows."""
        (all_have, any_has), (all_go_on, any_goes_on) = self._ask(has_batch, has_more)
        if all_have != any_has and not self._divided:
            raise self._unequal("end at different points")
        if self._until_all_end:
            return bool(any_has), bool(any_goes_on)
        return bool(all_have), bool(all_go_on)

    def _unequal(self, how: str) -> DataError:
        return DataError(
            f"The ranks' copies of {self._name} {how}, so samples would be lost.\n"
            "If it gives each rank its own samples, pass sharding=self. Else make them equal."
        )

    def _ask(self, *numbers: int) -> list[tuple[int, int]]:
        """The least and the most that any rank said, for each number."""
        import torch
        import torch.distributed as distributed

        said = torch.tensor([(-int(number), int(number)) for number in numbers])
        _with_notice(distributed.all_reduce, said, distributed.ReduceOp.MAX, _side_group())
        return [(-least, most) for least, most in said.tolist()]


def _side_group() -> Any:
    """On the CPU and apart from the training loop's collectives, whatever their back end."""
    import torch.distributed as distributed

    if (world := distributed.group.WORLD) is None:
        raise DataError(
            "The process group was destroyed while the ranks went through a stream.\n"
            "Call destroy_process_group after the last batch."
        )
    if world not in _side_groups:
        new_group = partial(distributed.new_group, backend="gloo", timeout=timedelta(minutes=30))
        _side_groups[world] = weakref.ref(_with_notice(new_group))
    return _side_groups[world]()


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
