"""Joins the ranks of a command that torchrun started, so that they can report as one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pipelines.core.ranks import launched

T = TypeVar("T")


@contextmanager
def process_group() -> Iterator[None]:
    place = launched()
    if place is None or place.world_size == 1 or "TORCHELASTIC_RUN_ID" not in os.environ:
        yield
        return
    import torch.distributed as distributed

    distributed.init_process_group("gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def gathered(value: T) -> list[T]:
    """The values of all ranks on the first and none on the others, or alone one's own."""
    import torch.distributed as distributed

    if not (distributed.is_available() and distributed.is_initialized()):
        return [value]
    values: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values if distributed.get_rank() == 0 else []
