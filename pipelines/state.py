"""A position in the plan, and the form in which checkpoints store it."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from pipelines.errors import ConfigError
from pipelines.protocols import Source

FORMAT = 1


class Position(NamedTuple):
    epoch: int
    done: int = 0
    """See `Plan`. It is 0 once the epoch is finished."""
    finished: bool = False
    layout: str | None = None

    def require_layout(self, layout: str | None) -> None:
        if self.done and self.layout != layout:
            saved, here = (each or "sharding=interleaved" for each in (self.layout, layout))
            raise ConfigError(
                f"The state was saved in the middle of epoch {self.epoch} under another layout.\n"
                f"  saved: {saved}\n  here:  {here}\n"
                "Resume with the same ranks, batch size and sharding, or start the next epoch "
                f"with set_epoch({self.epoch + 1}). Only interleaved resumes on any layout."
            )


class States:
    """Writes states, and reads those that point into the same order of the same data."""

    def __init__(self, source: Source, seed: int, order: str) -> None:
        self._source, self._seed, self._order = source, seed, order

    @cached_property
    def _identity(self) -> dict[str, Any]:
        fingerprint = getattr(self._source, "fingerprint", lambda: None)()
        text = json.dumps(fingerprint, sort_keys=True, default=repr)
        return {
            "samples": len(self._source),
            "data": hashlib.sha256(text.encode()).hexdigest()[:32],
            "seed": self._seed,
            "order": self._order,
        }

    def write(self, position: Position) -> dict[str, Any]:
        return {"format": FORMAT, **position._asdict(), **self._identity}

    def read(self, state: Mapping[str, Any]) -> Position:
        version = state.get("format") if isinstance(state, Mapping) else None
        if isinstance(version, int) and version > FORMAT:
            raise ConfigError(
                f"The state has format {version}, and this release reads up to {FORMAT}.\n"
                "Upgrade batch-pipelines."
            )
        if version != FORMAT or not self._is_whole(state):
            raise ConfigError(
                "This is not a loader's state, or it is damaged.\nPass what state_dict() returned."
            )
        for key, own in self._identity.items():
            if state[key] != own:
                raise ConfigError(
                    _MISMATCHES[key].format(saved=state[key], own=own)
                    + ", or start afresh with set_epoch() and no state."
                )
        return Position(state["epoch"], state["done"], state["finished"], state["layout"])

    def _is_whole(self, state: Mapping[str, Any]) -> bool:
        if not state.keys() >= self.write(Position(0)).keys():
            return False
        counts = [state[key] for key in ("epoch", "done", "samples")]
        return (
            all(type(count) is int and count >= 0 for count in counts)
            and type(state["finished"]) is bool
            and state["done"] < state["samples"]
        )


_MISMATCHES = {
    "samples": "The state is for data of {saved:,} samples, and this has {own:,}.\nUse that data",
    "data": "The state is for other data with as many samples.\nUse the files it was saved with",
    "seed": "The state was saved with seed={saved}, and this loader has seed={own}.\nSet that seed",
    "order": "The state's order is {saved}, and this loader's is {own}.\nShuffle as before",
}
