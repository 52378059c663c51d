"""The keys of a config that belong to no component, with their types and defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeVar

import pydantic

from pipelines.components.options import Amount, Count, Positive, Seconds, Share, instantiate
from pipelines.core.errors import ConfigError
from pipelines.core.protocols import Mode, Tail

T = TypeVar("T")


class Live:
    """An object within a config, which OmegaConf is to neither look into nor copy."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __deepcopy__(self, memo: Any) -> "Live":
        return self


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    split: str = "train"
    cache_dir: str | None = None
    plugins: list[str] | str | None = None
    source: dict[str, Any] | None = None
    storage: dict[str, Any] | None = None
    subset: dict[str, Any] | None = None
    decode: dict[str, dict[str, Any] | None] | None = None
    transforms: dict[str, dict[str, Any] | None] | None = None
    collate: dict[str, Any] | None = None
    sharding: dict[str, Any] | None = None
    loader: dict[str, Any] | None = None
    eval: dict[str, Any] | None = None
    """Merged over the rest, or dropped, before a config gets here."""
    action: dict[str, Any] | None = None
    """For the command line only."""

    @property
    def plugin_names(self) -> list[str]:
        return [self.plugins] if isinstance(self.plugins, str) else self.plugins or []


@dataclass(frozen=True)
class LoaderSettings:
    batch_size: Positive = 32
    shuffle: bool | Literal["auto"] = False
    shuffle_block: Positive | Literal["auto"] | None = None
    shuffle_window: Positive = 64
    shuffle_buffer: Positive = 1000
    stream_parts: Positive | None = None
    max_tokens: Positive | Amount | None = None
    max_rows: Positive | None = None
    pack: Positive | None = None
    length_of: list[str] | str | None = None
    balance: str | None = None
    group_by: str | None = None
    skip_steps: list[Count | tuple[Count, Count]] | None = None
    drop_last: bool = False
    workers: Count | Literal["auto"] = "auto"
    mode: Mode = "auto"
    ray: dict[str, Any] | None = None
    prefetch: Positive | Literal["auto"] = "auto"
    timeout: Seconds | None = None
    on_error: Literal["raise", "skip"] = "raise"
    max_bad_share: Share = 0.05
    with_index: bool = False
    pin_memory: bool = False
    device: str | None = None
    timing: bool = False
    progress: bool | Literal["auto"] = "auto"

    def __post_init__(self) -> None:
        if self.shuffle_block is not None and self.shuffle is False:
            raise ConfigError(
                "loader.shuffle_block is set, but loader.shuffle is false.\n"
                "Pass loader.shuffle=true, or leave shuffle_block out."
            )
        rivals = [name for name in ("max_tokens", "pack", "shuffle_block") if getattr(self, name)]
        if self.group_by and not self.max_tokens:
            rivals.append("group_by")
        if len(rivals) > 1:
            raise ConfigError(
                f"loader.{rivals[0]} and loader.{rivals[1]} each decide which samples share a "
                f"batch.\nPass loader.{rivals[0]}=null, or leave the other out."
            )
        if backward := [each for each in self.skipped_steps if not each]:
            raise ConfigError(
                f"loader.skip_steps has a range from {backward[0].start} back to "
                f"{backward[0].stop - 1}.\nWrite [first, last]."
            )

    @property
    def skipped_steps(self) -> list[range]:
        pairs = (
            each if isinstance(each, tuple) else (each, each) for each in self.skip_steps or ()
        )
        return [range(first, last + 1) for first, last in pairs]

    @property
    def uses_cluster(self) -> bool:
        return self.mode == "ray" and self.workers != 0

    @property
    def planner(self) -> str | None:
        """The option, if any, for which the plan must know of every sample beforehand."""
        return next((n for n in ("max_tokens", "pack", "group_by") if getattr(self, n)), None)

    @property
    def length_fields(self) -> list[str]:
        return [self.length_of] if isinstance(self.length_of, str) else self.length_of or []


@dataclass(frozen=True)
class SubsetSettings:
    splits: dict[str, Share] | None = None
    stratify: str | None = None
    key: str | None = None
    limit: Positive | None = None
    seed: int = 0
    where: str | dict[str, Any] | None = None
    rows: list[pydantic.StrictInt] | str | None = None
    group: str | None = None
    order: Literal["random", "sequential"] | None = None
    """None is random too, but with a doubt where windows overlap."""

    def __post_init__(self) -> None:
        if self.order == "sequential" and self.stratify and self.splits:
            raise ConfigError(
                "subset.order=sequential cuts consecutive ranges, whatever classes they hold.\n"
                "Leave out that or subset.stratify."
            )
        if self.key and self.group:
            raise ConfigError("subset.key and subset.group each decide a split.\nKeep one.")
        if self.splits and sum(self.splits.values()) > 1 + 1e-9:
            raise ConfigError(
                f"subset.splits adds up to {sum(self.splits.values()):g}, so splits would overlap."
                "\nGive shares that add up to 1 at most."
            )


@dataclass(frozen=True)
class DecodeSettings:
    """What every entry of `decode` may have beside its decoder's options."""

    reads: str | None = None
    """`from` in a config, which is a keyword here."""
    root: str | None = None
    suffix: str = ""

    @staticmethod
    def renamed(section: Mapping[str, Any]) -> dict[str, Any]:
        return {"reads" if key == "from" else key: value for key, value in section.items()}


@dataclass(frozen=True)
class ShardingSettings:
    tail: Tail = "even"
    rank: Count | None = None
    world_size: Positive | None = None

    def tail_with(self, drop_last: bool) -> Tail:
        if drop_last and self.tail not in ("even", "drop"):
            raise ConfigError(
                f"loader.drop_last=true means sharding.tail=drop, but the tail is {self.tail}.\n"
                "Set only one of them."
            )
        return "drop" if drop_last else self.tail


def read_settings(config: Mapping[str, Any]) -> Settings:
    refuse_misplaced(config)
    return instantiate(Settings, config, "", beside=["dataset"])


def refuse_misplaced(config: Mapping[str, Any], prefix: str = "") -> None:
    for section, kind in (("loader", LoaderSettings), ("sharding", ShardingSettings)):
        if misplaced := [field.name for field in fields(kind) if field.name in config]:
            key = misplaced[0]
            raise ConfigError(
                f'{prefix}{key} is not an option. Did you mean "{prefix}{section}.{key}"?'
            )


def take_settings(
    kind: type[T], section: Mapping[str, Any], where: str
) -> tuple[T, dict[str, Any]]:
    """The settings in a section that also holds a component's options, and those options."""
    own = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    settings = instantiate(kind, {key: section[key] for key in own if key in section}, where)
    return settings, {key: value for key, value in section.items() if key not in own}
