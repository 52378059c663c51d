"""The order of a config's transforms, and which of them run in a split."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pipelines.config.settings import take_settings
from pipelines.core.errors import ConfigError, listed, suggest


@dataclass(frozen=True)
class Placing:
    """What every entry of `transforms` takes, beside its own options.

    ```yaml
    transforms:
      scale: {size: 256}
      random_crop: {size: 224, only: train}
      center_crop: {size: 224, only: eval}
      mirror: {type: random_flip, only: train}
      to_tensor: {}
    ```

    `type` defaults to the entry's name, so one transform can appear twice under two names. `{}`
    takes the defaults. `null`, or nothing after the colon, removes the transform.

    - Without `fields`, an image transform takes the fields called `image` or `mask`, those that end
      in `_image` or `_mask`, and arrays with three axes and up to four channels.
    - Masks, boxes and video frames follow every crop and flip. See docs/reference/geometry.md.
    - A transform's random draws depend only on the seed, the epoch, the sample's number, which
      repeat of the sample this is, and the transform's name.

    Args:
        only: Runs it only for `split: train`, or with `eval` only for the other splits.
        before: The name of the transform that it should precede. Otherwise one that an override
            adds runs last.
    """

    only: Literal["train", "eval"] | None = None
    before: str | None = None


def transforms_in_order(
    sections: Mapping[str, Mapping[str, Any] | None], split: str, where: str = "transforms"
) -> list[tuple[str, dict[str, Any], bool]]:
    """Each transform's name and options, and whether it runs."""
    taken = {
        name: take_settings(Placing, section or {}, f"{where}.{name}")
        for name, section in sections.items()
    }
    for name, (placing, _) in taken.items():
        if placing.before is not None and placing.before not in taken:
            raise ConfigError(
                f'{where}.{name}.before: there is no transform "{placing.before}". '
                + suggest(placing.before, taken.keys() - {name})
            )

    def leading_to(anchor: str | None) -> list[str]:
        names = [name for name, (placing, _) in taken.items() if placing.before == anchor]
        return [each for name in names for each in (*leading_to(name), name)]

    order = leading_to(None)
    if circle := [name for name in taken if name not in order]:
        raise ConfigError(
            f"{where}: `before` goes in a circle through {listed(circle)}.\nRemove one of them."
        )
    phase = "train" if split == "train" else "eval"
    return [
        (name, taken[name][1], taken[name][0].only in (None, phase))
        for name in order
        if sections[name] is not None
    ]
