"""For `pytorch_lightning`, whose trainer accepts only its own classes."""

from pytorch_lightning import LightningDataModule

from pipelines.trainers.in_lightning.splits import SplitLoaders


class StandaloneDataModule(SplitLoaders, LightningDataModule):  # type: ignore[misc]
    """`DataModule(config, *overrides)` gives the train, val and test splits of one config."""


DataModule = StandaloneDataModule
