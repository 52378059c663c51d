"""The loaders of one config for each split, whichever package the `DataModule` is of."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pipelines.build import build
from pipelines.config.plain import read_config
from pipelines.core.errors import ConfigError, first_line
from pipelines.core.progress import notice
from pipelines.loader import Loader

# How each kind of source says that a split is not there. Any other error ends the fit.
_ABSENT = re.compile(
    "matches no file|holds no .* files|has no folder for the split"
    "|which subset.splits does not have|the dataset has no"
)


class SplitLoaders:
    """`train`, `val` and `test` of a config. The arguments are those of `pipelines.build`."""

    trainer: Any

    def __init__(
        self,
        config: Mapping[Any, Any] | str | os.PathLike[str] | None = None,
        *overrides: str,
        source: Any = None,
        transforms: Iterable[Callable[..., Any]] = (),
        collate: Callable[[list[Any]], Any] | None = None,
    ) -> None:
        super().__init__()
        if chosen := [each for each in overrides if re.match(r"\+*split=", str(each))]:
            raise ConfigError(
                f"A DataModule serves train, val and test, so {chosen[0]} has no meaning.\n"
                "Leave it out. For another split, call loader(SPLIT)."
            )
        self._config, self._overrides = config, overrides
        self._objects = {"source": source, "transforms": tuple(transforms), "collate": collate}
        self._loaders: dict[str, Loader] = {}

    def loader(self, split: str) -> Loader:
        """The loader of a split, which is built when it is first asked for."""
        if split not in self._loaders:
            overrides = [*self._overrides, f"split={split}"]
            if split != "train" and self._inherits_inexact_tail(split):
                overrides += ["loader.drop_last=false", "sharding.tail=even"]
            self._loaders[split] = build(self._config, *overrides, **self._objects)
        return self._loaders[split]

    def train_dataloader(self) -> Loader:
        return self.loader("train")

    def val_dataloader(self) -> Loader | list[Loader]:
        if self.trainer is None or self.trainer.state.fn != "fit":
            return self._held_out("val")
        try:
            return self._held_out("val")
        except ConfigError as error:
            if not _ABSENT.search(str(error)):
                raise
            self.loader("train")  # if that is missing too, the path is wrong
            notice(f"There is no validation, for want of a val split: {first_line(str(error))}")
            return []

    def test_dataloader(self) -> Loader:
        return self._held_out("test")

    def teardown(self, stage: str) -> None:
        for loader in self._loaders.values():
            loader.close()

    def on_exception(self, exception: BaseException) -> None:
        self.teardown("exception")

    def __getstate__(self) -> dict[str, Any]:
        """A spawned rank builds its own loaders."""
        return {**vars(self), "_loaders": {}}

    def _held_out(self, split: str) -> Loader:
        is_new, loader = split not in self._loaders, self.loader(split)
        if is_new and self._is_training_data(split):
            notice(
                f"The {split} split is the training data, since the source does not depend on the "
                "split.\nPut ${split} into its path, or cut one with subset.splits."
            )
        return loader

    def _read(self, split: str) -> dict[str, Any]:
        return read_config(self._config, [*self._overrides, f"split={split}"])

    def _inherits_inexact_tail(self, split: str) -> bool:
        """Dropping or repeating samples suits training. The `eval` section may still ask for it."""
        own, trainings = (_tail_of(self._read(each)) for each in (split, "train"))
        return own == trainings and own in ("drop", "pad")

    def _is_training_data(self, split: str) -> bool:
        own, trainings = self._read(split), self._read("train")
        if own.get("source") != trainings.get("source") or (own.get("subset") or {}).get("splits"):
            return False
        try:
            first, second = (self.loader(each).state_dict()["data"] for each in (split, "train"))
        except ConfigError:  # a machine that only tests may not have the training files
            return False
        return bool(first == second)


def _tail_of(config: dict[str, Any]) -> str | None:
    drops = (config.get("loader") or {}).get("drop_last")
    return "drop" if drops else (config.get("sharding") or {}).get("tail")
