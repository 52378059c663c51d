"""Keeps the loaders of a Lightning `fit` in step with its loop.

Lightning tells a loader nothing of the trainer, so the loop is found among the callers of `len`.
A callback from an entry point would be added to every trainer of the environment, import this
package there, and be missing from a checkout that is not installed.
"""

import importlib
import inspect
import math
from typing import Any

from pipelines.core.errors import ConfigError
from pipelines.core.progress import notice
from pipelines.loader import Loader
from pipelines.trainers.in_lightning import progress
from pipelines.trainers.in_lightning.progress import Stop
from pipelines.trainers.in_lightning.stand_in import RECORD, StandIn, steps_of

_PACKAGES = {f"{name}.loops.fit_loop": name for name in ("lightning.pytorch", "pytorch_lightning")}
_CALLERS_SEARCHED = 8


def join_calling_fit() -> None:
    """Does nothing unless Lightning is setting up the training data."""
    frame = inspect.currentframe()
    for _ in range(_CALLERS_SEARCHED):
        if frame is None or (frame := frame.f_back) is None:
            return
        if frame.f_code is Guide.take_over.__code__:
            return
        package = _PACKAGES.get(frame.f_globals.get("__name__", ""))
        if package and frame.f_code.co_name == "setup_data":
            _join(frame.f_locals["self"], package)
            return


def _join(loop: Any, package: str) -> None:
    if not hasattr(loop, "is_resuming"):
        if loop.trainer.ckpt_path:
            notice("This Lightning may repeat or lose batches on resume.\nUpgrade it to 2.6.")
    elif loop._combined_loader is not None:
        if not hasattr(loop, "_pipelines_guide"):
            loop._pipelines_guide = Guide(loop, package)
        loop._pipelines_guide.take_over()


class Guide:
    """Puts a stand-in for each loader into one fit loop, and places them as each epoch begins."""

    on_length_asked = staticmethod(join_calling_fit)

    def __init__(self, loop: Any, package: str) -> None:
        self.loop = loop
        callbacks = importlib.import_module(f"{package}.callbacks")
        self._callback = callbacks.LambdaCallback(on_save_checkpoint=self._on_save_checkpoint)
        self._saved: list[dict[str, Any]] = []
        self._has_started_early = False
        self._epoch = self._batches_before_epoch = self._batches_ready = 0

    @property
    def _loaders(self) -> list[Any]:
        loaders: list[Any] = self.loop._combined_loader.flattened
        return loaders

    @property
    def _stand_ins(self) -> list[StandIn]:
        return [each for each in self._loaders if isinstance(each, StandIn)]

    def take_over(self) -> None:
        """Changes only the loop's flat list, so `trainer.train_dataloader` stays the user's."""
        loop, trainer, new = self.loop, self.loop.trainer, []
        self._saved = loop._combined_loader_states_to_load or self._saved
        for at, each in enumerate(self._loaders):
            if isinstance(each, StandIn) and each.guide is not self:
                each = each.loader
            if isinstance(each, Loader):
                self._loaders[at] = StandIn(each, self)
                new.append(self._loaders[at])
        if not new:
            return
        if self._callback not in trainer.callbacks:
            trainer.callbacks = [*trainer.callbacks, self._callback]
        self._begin(loop.epoch_progress.current.processed, batches=0)
        # Lightning keeps the iterator that it is about to make only for the very first epoch.
        self._has_started_early = self._epoch == 0 and not (loop.is_resuming or trainer.ckpt_path)
        for stand_in in new:
            (stand_in.start if self._has_started_early else stand_in.measure)(self._epoch)

    def on_set_epoch(self, asker: StandIn) -> None:
        """Lightning calls this for each loader, just before it runs an epoch."""
        if asker is not self._stand_ins[0]:
            return
        loop, epoch = self.loop, self.loop.epoch_progress.current.processed
        has_started, self._has_started_early = self._has_started_early, False
        if loop.is_resuming:
            self._resume()
        elif not (has_started and epoch == 0):
            self._start(epoch)
            if loop.trainer.current_epoch == 0 or loop.epoch_loop.restarting:
                iter(loop._data_fetcher)

    def stop(self) -> Stop:
        loop = self.loop
        batches = loop.epoch_loop.batch_progress.total.processed - self._batches_before_epoch
        has_ended = loop.epoch_progress.current.processed > self._epoch
        is_cut_short = loop.trainer.should_stop or 0 <= loop.max_steps <= loop.trainer.global_step
        is_over = (batches > 0 and progress.has_run_last_batch(loop)) or (
            has_ended and not is_cut_short
        )
        return progress.stop_after(loop, self._epoch, batches, is_over)

    def batches_read(self) -> int:
        """By the time of the checkpoint. Without a length, Lightning reads one ahead."""
        return self._batches_ready + int(self.loop.max_batches == math.inf)

    def _on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if self.loop._combined_loader is not None and self._stand_ins:
            stop = self.stop()
            if not stop.is_over and self.loop.epoch_progress.current.processed > stop.epoch:
                progress.reopen_epoch(checkpoint, stop.epoch)

    def _begin(self, epoch: int, batches: int) -> None:
        self._epoch = epoch
        self._batches_before_epoch = self.loop.epoch_loop.batch_progress.total.processed - batches

    def _start(self, epoch: int) -> None:
        self._begin(epoch, batches=0)
        for stand_in in self._stand_ins:
            stand_in.start(epoch)
        self._fit_lengths()

    def _resume(self) -> None:
        loop = self.loop
        states = loop._combined_loader_states_to_load or self._saved
        loop._combined_loader_states_to_load, self._saved = [], []
        self._batches_ready = loop.epoch_loop.batch_progress.current.ready
        stop = self._saved_stop(states)
        by_itself = progress.goes_on_by_itself(loop, stop)
        if not by_itself:
            progress.go_to(loop, stop)
            if loop.done:
                raise StopIteration  # how the loop is left, once it has begun an epoch
            loop.setup_data()  # the loaders may be due for reloading in this epoch
            self._has_started_early = False

        if stop.is_over and len(states) == len(self._stand_ins):
            for stand_in, state in zip(self._stand_ins, states, strict=True):
                stand_in.compare(state)
        if stop.batches and not stop.is_over:
            self._restore(stop, states)
        elif by_itself:  # only the hooks at the end of the epoch are left
            self._begin(stop.epoch, stop.batches)
            loop._data_fetcher.batches, loop._data_fetcher.done = [], True
        else:
            self._start(stop.epoch + stop.is_over)
            iter(loop._data_fetcher)

    def _saved_stop(self, states: list[dict[str, Any]]) -> Stop:
        own = [each for each in states if isinstance(each, dict) and {"done", "order"} <= set(each)]
        if own and RECORD in own[0]:
            return Stop(*(own[0][RECORD][name] for name in Stop._fields))

        # The checkpoint is of an earlier release, or of other loaders.
        loop, epochs = self.loop, self.loop.epoch_progress.current
        batches = loop.epoch_loop.batch_progress.current.processed
        is_over = progress.has_run_last_batch(loop)
        if len(own) == len(self._loaders):
            epoch = min(each["epoch"] for each in own)
            if not any(each["done"] or each["finished"] for each in own):
                batches, is_over = 0, False
        elif loop.restarted_mid_epoch:
            epoch = epochs.started - 1
        else:
            epoch, batches, is_over = epochs.processed, 0, False
        return progress.stop_after(loop, epoch, batches, is_over)

    def _restore(self, stop: Stop, states: list[dict[str, Any]]) -> None:
        loop, place = self.loop, f"step {stop.batches:,} of epoch {stop.epoch}"
        stateful = [each for each in self._loaders if hasattr(each, "load_state_dict")]
        if len(states) != len(stateful):
            raise ConfigError(
                f"The checkpoint is from {place}, and holds the state of {len(states)} loaders "
                f"where this fit has {len(stateful)}.\nResume with the loaders that it was saved "
                "with, or from a checkpoint of the end of an epoch."
            )
        self._begin(stop.epoch, stop.batches)
        for loader, state in zip(stateful, states, strict=True):
            if not isinstance(loader, StandIn):
                loader.load_state_dict(state)
                continue
            handed_out = state.get(RECORD, {}).get("handed_out", stop.batches)
            if hasattr(loop._data_fetcher, "iterator_wrapper") and handed_out != stop.batches:
                raise ConfigError(
                    f"The checkpoint is from {place}, when training_step had taken {handed_out:,} "
                    "batches from dataloader_iter. Lightning would miscount the rest.\n"
                    "Resume from a checkpoint of the end of an epoch."
                )
            loader.resume(stop, state)
        self._fit_lengths()
        if stop.batches >= loop.max_batches:
            raise ConfigError(
                f"The checkpoint is from {place}, but an epoch now has {loop.max_batches:,} steps."
                "\nResume with the same limit_train_batches."
            )
        self._iterate_from_restored()

    def _iterate_from_restored(self) -> None:
        """An epoch that cycles ends once every loader has run out, which a checkpoint forgets."""
        loop = self.loop
        iter(loop._data_fetcher)
        run_out = getattr(loop._combined_loader._iterator, "_consumed", [])
        for at, _ in enumerate(run_out):
            run_out[at] |= getattr(self._loaders[at], "has_cycled", False)

    def _fit_lengths(self) -> None:
        """Lightning asks for lengths once, but a mix under a budget has others in each epoch."""
        loop, trainer = self.loop, self.loop.trainer
        combined, validation = loop._combined_loader, loop.epoch_loop.val_loop
        for at, each in enumerate(self._loaders):
            if isinstance(each, StandIn):
                combined.limits[at] = _limited(each.steps, trainer.limit_train_batches)
        if loop.max_batches != math.inf:
            loop.max_batches = loop._data_fetcher.length = len(combined)
            if trainer.val_check_batch and isinstance(trainer.val_check_interval, float):
                trainer.val_check_batch = max(1, int(loop.max_batches * trainer.val_check_interval))

        for at, each in enumerate(getattr(validation._combined_loader, "flattened", [])):
            if isinstance(each, Loader) and all(each is not s.loader for s in self._stand_ins):
                each.set_epoch(self._epoch)
                validation._max_batches[at] = _limited(steps_of(each), trainer.limit_val_batches)


def _limited(steps: float, limit: float) -> float:
    """As `limit_train_batches` has it: an int is a count, and a float a share."""
    if isinstance(limit, int):
        return min(steps, limit)
    return steps if steps == math.inf else max(1, int(steps * limit))
