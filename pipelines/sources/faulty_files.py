"""Lets indexing go on past a faulty file, so that one run names them all."""

from collections.abc import Callable
from typing import Any, TypeVar

from pipelines.core.errors import DataError, first_line, is_outage
from pipelines.core.retrying import retried
from pipelines.storage.store import refuse_if_out_of_descriptors

T = TypeVar("T")

_MOST_NAMED = 20


class Faults:
    def __init__(self, name_all: bool) -> None:
        self._most = None if name_all else _MOST_NAMED
        self._found: list[tuple[int, DataError]] = []

    def guarded(self, index: Callable[[int], T], otherwise: Any) -> Callable[[int], T]:
        def attempt(number: int) -> T:
            try:
                return retried(index, number)
            except DataError as error:
                refuse_if_out_of_descriptors(error)
                if is_outage(error):
                    raise
                self._found.append((number, error))
            if self._most and len(self._found) >= self._most:
                self.raise_any(complete=False)
            stand_in: T = otherwise
            return stand_in

        return attempt

    def raise_any(self, complete: bool = True) -> None:
        errors = [error for _, error in sorted(self._found, key=lambda found: found[0])]
        if len(errors) > 1:
            heading = "These files are faulty too"
            if not complete:
                heading += ", and action=check lists all"
            others = [f"  {first_line(str(error))}" for error in errors[1:]]
            raise DataError("\n".join([str(errors[0]), f"{heading}:", *others]))
        if errors:
            raise errors[0]
