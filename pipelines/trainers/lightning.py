"""For `lightning.pytorch`."""

from lightning.pytorch import LightningDataModule

from pipelines.trainers.in_lightning.splits import SplitLoaders


class DataModule(SplitLoaders, LightningDataModule):  # type: ignore[misc]
    """`DataModule(config, *overrides)` gives the train, val and test splits of one config."""
