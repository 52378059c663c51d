"""A position in the plan, and the form in which checkpoints store it."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from pipelines.core.errors import ConfigError
from pipelines.plan.tails import Recuts
from pipelines.sources.resolved import ResolvedSource

FORMAT = 1
OR_AFRESH = ", or start afresh with set_epoch() and no state."


class Position(NamedTuple):
    epoch: int
    done: int = 0
    """See `Plan`. It is 0 once the epoch is finished."""
    finished: bool = False
    layout: str | None = None
    cut_at: int = 0
    batch_sizes: tuple[tuple[int, int], ...] = ()

    @property
    def recuts(self) -> Recuts:
        return Recuts(self.cut_at, self.batch_sizes)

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

    def __init__(
        self,
        source: ResolvedSource,
        size: int | None,
        seed: int,
        order: str,
        classes: str | None = None,
    ) -> None:
        self._source, self._size, self._seed, self._order = source, size, seed, order
        self._classes = classes
        self.former: tuple[str, Callable[[], None]] | None = None
        """The order that an earlier release gave the same config, and how to change to it."""

    @cached_property
    def _identity(self) -> dict[str, Any]:
        return self._named(self._order, self._size, self._source.fingerprint())

    def _named(self, order: str, size: int | None, fingerprint: Any) -> dict[str, Any]:
        return {"order": order, "samples": size, "data": data_name(fingerprint), "seed": self._seed}

    def _identity_at(self, position: Position) -> dict[str, Any]:
        return self._identity

    def write(self, position: Position) -> dict[str, Any]:
        state = {"format": FORMAT, **position._asdict(), **self._identity_at(position)}
        state["batch_sizes"] = list(map(list, position.batch_sizes))
        # These and `classes` are optional, since the first states of this format lack them.
        state = {key: each for key, each in state.items() if each or key not in Recuts._fields}
        return state | ({"classes": self._classes} if self._classes else {})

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
        position = Position(**{key: state[key] for key in Position._fields if key in state})
        sizes = tuple((start, size) for start, size in position.batch_sizes)
        return self._accepted(state, position._replace(batch_sizes=sizes))

    def _accepted(self, state: Mapping[str, Any], position: Position) -> Position:
        if self.former and state["order"] == self.former[0]:
            (self._identity["order"], change), self.former = self.former, None
            change()
        require_identity(state, self._identity)
        if state.get("classes", self._classes) != self._classes:
            raise ConfigError(
                "The state was saved with the samples in other classes.\nUse the loader.balance "
                f"that it was saved with{OR_AFRESH}"
            )
        return position

    def _is_whole(self, state: Mapping[str, Any]) -> bool:
        if not state.keys() >= self.write(Position(0)).keys() - {"classes"}:
            return False
        size = state["samples"]  # a stream has none
        counts = [
            state["epoch"],
            state["done"],
            state.get("cut_at", 0),
            0 if size is None else size,
        ]
        return (
            all(type(count) is int and count >= 0 for count in counts)
            and state.get("cut_at", 0) <= state["done"]
            and _are_batch_sizes(state.get("batch_sizes", []), state["done"])
            and (
                bool(state.get("batch_sizes"))
                or not state["done"]
                or "groups=" not in str(state["order"])
            )
            and type(state["finished"]) is bool
            # Packing counts rows, of which long samples make several.
            and (size is None or state["done"] < size or "pack=" in str(state["order"]))
        )


def _are_batch_sizes(pairs: Any, done: int) -> bool:
    if not isinstance(pairs, list | tuple):
        return False
    if not all(
        isinstance(each, list | tuple) and list(map(type, each)) == [int, int] for each in pairs
    ):
        return False
    starts = [*(start for start, _ in pairs), done]
    return not pairs or (
        starts[0] == 0 and starts == sorted(starts) and min(n for _, n in pairs) > 0
    )


def data_name(fingerprint: Any) -> str:
    text = json.dumps(fingerprint, sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def require_identity(state: Mapping[str, Any], identity: Mapping[str, Any]) -> None:
    for key, own in identity.items():
        if state[key] != own:
            cause = _MISMATCHES[key].format(saved=_shown(key, state[key]), own=_shown(key, own))
            if len(set(re.findall(r"lengths=(\w+)", cause))) == 2:
                cause = f"The samples have other lengths, as with another tokenizer. {cause}"
            raise ConfigError(cause + OR_AFRESH)


def _shown(key: str, value: Any) -> str:
    return f"{value:,}" if key == "samples" and value else str(value)


_MISMATCHES = {
    "samples": "The state is for data of {saved} samples, and this has {own}.\nUse that data",
    "data": "The state is for other data with as many samples.\nUse the files it was saved with",
    "seed": "The state was saved with seed={saved}, and this loader has seed={own}.\nSet that seed",
    "order": "The state's order is {saved}, and this loader's is {own}.\nUse those settings",
}
