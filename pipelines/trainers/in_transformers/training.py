"""One call of `Trainer.train` over a loader.

The Trainer derives the epoch from its step, as if all epochs were equally long. So it is told that
each has one step, which makes it skip nothing on resume, and is then given what is really left.
"""

import json
import math
import sys
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerState

from pipelines.core.errors import ConfigError
from pipelines.feeds.position import Position
from pipelines.loader import Loader
from pipelines.trainers.counting import planned_steps, steps_left
from pipelines.trainers.in_transformers.model_inputs import ModelInputs

FILE_NAME = "loader_state.json"


@dataclass(frozen=True)
class Bookmark:
    """Where training stood after its last optimizer step."""

    loader: dict[str, Any]
    """The loader's state."""
    batches: int
    """Those that this rank has had in the state's epoch."""
    length: int | None
    """The batches that the plan has for that whole epoch."""
    accumulation: int
    step_offset: int
    """The steps taken beyond those that these settings would give the earlier epochs."""


class TrainingRun(TrainerCallback):  # type: ignore[misc]
    """It is both the Trainer's data loader and its first callback."""

    def __init__(self, trainer: Any, loader: Loader, checkpoint: str | None) -> None:
        self._trainer, self._loader = trainer, loader
        self.accumulation: int = trainer.args.gradient_accumulation_steps
        self._is_stream = loader.num_samples is None
        self._first_step = self._step_offset = 0
        self._fillings: list[dict[str, Any]] = []

        saved = self._read(Path(checkpoint)) if checkpoint else None
        next_epoch = self._first_epoch(checkpoint, saved)
        self._count_steps(next_epoch, saved)
        self._begin(next_epoch)
        if saved and not saved.loader["finished"] and not trainer.args.ignore_data_skip:
            self._go_on_from(saved)
        self._bookmark = self._here()

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FILE_NAME).write_text(json.dumps(asdict(self._bookmark), indent=2))

    def initial_values(self, usual: tuple[Any, ...]) -> tuple[Any, ...]:
        """What `set_initial_training_values` gives. Releases differ in the values in between."""
        epochs_left = self._epochs - self._epoch if self._first_step < self._max_steps else 0
        samples = self._loader.num_samples
        seen = usual[3] if samples is None else round(samples * self._whole_epochs)
        epochs = min(self._first_step + epochs_left, sys.maxsize)
        return epochs, 1, samples or usual[2], seen, *usual[4:-1], self._max_steps

    def __len__(self) -> int:
        """The batches that are left of this epoch. For a stream, more than training can take."""
        if self._length is None:
            return int(self._max_steps * self.accumulation)
        return max(1, self._end - self._batches)

    def __iter__(self) -> Iterator[Any]:
        inputs_of = ModelInputs(self._trainer, self._loader)
        return map(inputs_of, map(self._with_repeats_marked, self._loader))

    def _with_repeats_marked(self, batch: Any) -> Any:
        must_mark = self._loader._tail == "pad" and not self._loader._is_for_causal_lm
        if must_mark and isinstance(batch, Mapping) and "_valid" not in batch:
            raise ConfigError(
                'Under sharding.tail=pad a batch has no field "_valid", so its repeats would be '
                "trained on.\nLet the collate function keep that field, or pass sharding.tail=even."
            )
        return batch

    def window(self, batches: Iterator[Any], size: int) -> list[dict[str, Any]]:
        """The batches of one optimizer step, those that are only filling last."""
        trainer, taken = self._trainer, list(islice(batches, size))
        self._batches += len(taken)
        self._fillings = [each.inputs for each in taken if not each.rows]
        if not taken:
            trainer.control.should_epoch_stop = True
        elif len(taken) < size:
            # The Trainer steps when its count of batches is a multiple of this.
            trainer.args.gradient_accumulation_steps = self._batches - self._first_batch
            if self._batches - self._first_batch > len(taken):
                begin = trainer.callback_handler.on_step_begin
                trainer.control = begin(trainer.args, trainer.state, trainer.control)
        return [each.inputs for each in taken if each.rows] + self._fillings

    def is_filling(self, inputs: dict[str, Any]) -> bool:
        return any(inputs is each for each in self._fillings)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        state.num_train_epochs = sys.maxsize if self._is_stream else math.ceil(self._whole_epochs)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        args.gradient_accumulation_steps = self.accumulation
        self._bookmark = self._here()
        if self._bookmark.loader["finished"]:
            state.epoch, control.should_epoch_stop = self._epoch + 1.0, True
        else:
            state.epoch = self._epoch + self._batches / (self._end or math.inf)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        is_skipped = self._first_batch > 0 or not (self._end or self._is_stream)
        if self._batches == self._first_batch and is_skipped:  # or the Trainer takes it for the end
            control.should_training_stop = False
        if not control.should_training_stop:
            self._bookmark = replace(self._bookmark, loader=self._finished_state())
            self._begin(self._epoch + 1)

    def _finished_state(self) -> dict[str, Any]:
        """A callback may have ended the epoch early."""
        return self._loader._feed.states.write(Position(self._epoch, finished=True))

    def _here(self) -> Bookmark:
        state = self._loader.state_dict()
        return Bookmark(state, self._batches, self._length, self.accumulation, self._step_offset)

    def _begin(self, epoch: int) -> None:
        self._epoch, self._length = epoch, self._length_of(epoch)
        self._batches = self._first_batch = 0
        self._end = 0 if self._is_stream else len(self._loader)
        """The batches that this rank will have had by the epoch's end."""

    def _length_of(self, epoch: int) -> int | None:
        self._loader.seek(epoch, 0)
        return None if self._is_stream else planned_steps(self._loader)

    def _steps_of(self, epoch: int) -> int:
        self._loader.seek(epoch, 0)
        return math.ceil(len(self._loader) / self.accumulation)

    def _read(self, checkpoint: Path) -> Bookmark | None:
        self._first_step = _trainer_state(checkpoint).global_step
        path = checkpoint / FILE_NAME
        try:
            saved = Bookmark(**json.loads(path.read_text()))
        except (OSError, ValueError, TypeError) as error:
            if self._trainer.args.ignore_data_skip:
                return None
            raise ConfigError(
                f"{path} cannot be read, so it is not known which samples come next: {error}\n"
                "Resume from another checkpoint, or start its epoch again with "
                "ignore_data_skip=True."
            ) from None
        if self._trainer.args.ignore_data_skip:
            return saved
        # It refuses that of other data, and counts anew where a mix's epochs have grown.
        self._loader.load_state_dict(saved.loader)
        return replace(saved, loader=self._loader.state_dict())

    def _first_epoch(self, checkpoint: str | None, saved: Bookmark | None) -> int:
        if saved:
            return int(saved.loader["epoch"] + saved.loader["finished"])
        return int(_trainer_state(Path(checkpoint)).epoch or 0) if checkpoint else 0

    def _is_as_saved(self, saved: Bookmark) -> bool:
        length = self._length_of(saved.loader["epoch"])
        return (length, self.accumulation) == (saved.length, saved.accumulation)

    def _count_steps(self, next_epoch: int, saved: Bookmark | None) -> None:
        """The schedule needs the steps of the whole training, so each epoch is measured."""
        args = self._trainer.args
        if args.max_steps > 0:
            self._max_steps, self._epochs = args.max_steps, sys.maxsize
            steps_of_first = math.ceil((self._length_of(0) or 0) / self.accumulation)
            self._whole_epochs = args.max_steps / (steps_of_first or math.inf)
            return
        if self._is_stream:
            raise ConfigError("A stream has no length.\nPass max_steps in TrainingArguments.")
        self._whole_epochs, self._epochs = args.num_train_epochs, math.ceil(args.num_train_epochs)
        steps = [
            math.ceil(self._steps_of(epoch) * min(1, args.num_train_epochs - epoch))
            for epoch in range(self._epochs)
        ]
        if saved and self._is_as_saved(saved) and not args.ignore_data_skip:
            self._step_offset = saved.step_offset
        else:
            self._step_offset = self._first_step - sum(steps[:next_epoch])
        self._max_steps = sum(steps) + self._step_offset

    def _go_on_from(self, saved: Bookmark) -> None:
        if not self._is_stream:
            self._loader.seek(self._epoch, min(saved.batches, self._length or 0))
            counted = self._loader.state_dict()["done"]
            if not self._is_as_saved(saved) or saved.loader["done"] < counted:
                raise ConfigError(
                    f"The checkpoint is from batch {saved.batches:,} of epoch {self._epoch}, under "
                    "another batch size, number of ranks or gradient_accumulation_steps.\nResume "
                    "with the same, or from a checkpoint of the end of an epoch."
                )
        self._loader.load_state_dict(saved.loader)
        self._batches = self._first_batch = saved.batches
        self._end = 0 if self._is_stream else saved.batches + steps_left(self._loader)


def _trainer_state(checkpoint: Path) -> Any:
    return TrainerState.load_from_json(str(checkpoint / "trainer_state.json"))
