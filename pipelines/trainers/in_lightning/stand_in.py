"""What Lightning's fit loop iterates over in place of a loader."""

import math
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pipelines.core.errors import ConfigError
from pipelines.core.progress import notice
from pipelines.feeds.mix_states import MixStates
from pipelines.loader import Loader
from pipelines.trainers.counting import planned_steps, steps_left
from pipelines.trainers.in_lightning.progress import Stop

if TYPE_CHECKING:
    from pipelines.trainers.in_lightning.guide import Guide

RECORD = "lightning"
"""The key that a checkpoint has beside those of the loader's own state."""


class StandIn:
    """Its state is the one after the last optimizer step, however far Lightning has read ahead."""

    def __init__(self, loader: Loader, guide: "Guide") -> None:
        self.loader, self.guide = loader, guide
        self.steps = math.inf
        """That Lightning is to count in the whole epoch."""
        self._planned: int | None = None
        self.has_cycled = False
        """Whether it was restored in a further pass, beside a longer loader."""
        self._is_placed = False
        self._handed_out = 0
        self._states = deque([loader.state_dict()])

    @property
    def sampler(self) -> "StandIn":
        return self

    def set_epoch(self, epoch: int) -> None:
        self.guide.on_set_epoch(self)

    def __len__(self) -> int:
        # A `CombinedLoader` of the user's may bring this to another fit.
        self.guide.on_length_asked()
        if self.steps == math.inf:
            raise TypeError("A stream has no length.")
        return int(self.steps)

    def __iter__(self) -> Iterator[Any]:
        """Empty until it is placed, since Lightning reads a stream before it sets the epoch."""
        if not self._is_placed:
            return
        trainer = self.guide.loop.trainer
        steps_of(self.loader)  # the loader warns of a pass whose length nobody has asked for
        for batch in self.loader:
            self._handed_out += 1
            self._states.append(self.loader.state_dict())
            if len(self._states) > trainer.accumulate_grad_batches + 2:
                self._states.popleft()
            yield batch

    def state_dict(self) -> dict[str, Any]:
        stop = self.guide.stop()
        ahead = min(max(0, self._handed_out - stop.batches), len(self._states) - 1)
        record = {**stop._asdict(), "steps": self._planned, "handed_out": self._handed_out}
        if self._planned not in (None, self.steps):
            record["has_skips"] = True
        return {**self._states[-1 - ahead], RECORD: record}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The guide does that, since Lightning does not always call this."""

    def measure(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)
        self.steps = max(1, steps_of(self.loader))  # with none, Lightning would end the fit
        self._planned = None if self.steps == math.inf else planned_steps(self.loader)

    def start(self, epoch: int) -> None:
        self.measure(epoch)
        self.has_cycled = False
        self._place(0)

    def resume(self, stop: Stop, state: dict[str, Any]) -> None:
        loader = self.loader
        self.measure(stop.epoch)
        if RECORD not in state:
            state = self._after_last_step(stop, state)
        loader.load_state_dict(state)
        self.has_cycled = state["epoch"] > stop.epoch
        if self.steps != math.inf:
            self._require_same_steps(stop, state)
            loader.load_state_dict(state)
            has_skips = self.steps != self._planned or state.get(RECORD, {}).get("has_skips")
            if has_skips and not (self.has_cycled or state["finished"]):
                self.steps = stop.batches + max(1, steps_left(loader))
        loader.set_epoch(state["epoch"])
        self._place(stop.batches)

    def compare(self, state: dict[str, Any]) -> None:
        """With that of an epoch's end. The next starts whatever has changed, but a mix goes on."""
        if not (isinstance(self.loader._feed.states, MixStates) and RECORD in state):
            return
        try:
            self.loader.load_state_dict(state)
        except ConfigError as error:
            notice(
                f"The mix does not go on where it was, so samples may repeat or be lost: {error}"
            )
            return
        if _order_of(self.loader.state_dict()) != _order_of(state):
            raise ConfigError(
                "A new source has made the epochs longer, and Lightning would start the next in "
                f"the wrong place.\nSet source.size={state['samples']}."
            )

    def _place(self, handed_out: int) -> None:
        self._is_placed, self._handed_out = True, handed_out
        self._states = deque([self.loader.state_dict()])

    def _state_at(self, epoch: int, step: int) -> dict[str, Any]:
        self.loader.seek(epoch, min(step, self._planned or step))
        return self.loader.state_dict()

    def _require_same_steps(self, stop: Stop, state: dict[str, Any]) -> None:
        """Lightning ends the epoch by its own count, so what is left must fit the steps left."""
        saved_steps = state.get(RECORD, {}).get("steps", self._planned)
        counted = self._state_at(stop.epoch, stop.batches)
        if saved_steps != self._planned or _order_of(state) < _order_of(counted):
            raise ConfigError(
                f"The checkpoint is from step {stop.batches:,} of epoch {stop.epoch}, under "
                "another batch size or number of ranks. Lightning counts steps itself, so it "
                "would end that epoch in the wrong place.\nResume with the same batch size and "
                "ranks, or from a checkpoint of the end of an epoch."
            )

    def _after_last_step(self, stop: Stop, state: dict[str, Any]) -> dict[str, Any]:
        """A state that no stand-in wrote is that of the last batch read, which may be later."""
        read = self.guide.batches_read()
        if read == stop.batches:
            return state
        self.loader.load_state_dict(state)
        if state["epoch"] != stop.epoch or not (
            state["finished"] or state == self._state_at(stop.epoch, read)
        ):
            raise ConfigError(
                f"The loader's state in the checkpoint does not fit step {stop.batches:,} of epoch "
                f"{stop.epoch}, where Lightning stopped.\nResume with the same batch size and "
                "ranks, or from a checkpoint of the end of an epoch."
            )
        return self._state_at(stop.epoch, stop.batches)


def steps_of(loader: Loader) -> float:
    return math.inf if loader.num_samples is None else len(loader)


def _order_of(state: dict[str, Any]) -> tuple[int, bool, int]:
    return state["epoch"], state["finished"], state["done"]
