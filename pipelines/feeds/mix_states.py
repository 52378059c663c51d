"""The states of a mix. Each names only what has decided the draws so far.

So a state stays good whatever stages follow its position, and whatever sources those add.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml

from pipelines.core.errors import ConfigError
from pipelines.feeds.position import OR_AFRESH, Position, States, data_name, require_identity
from pipelines.plan.batchers import LengthsName
from pipelines.plan.mixture import Mixture
from pipelines.plan.subsets import Members, SubsetName
from pipelines.sources.mix import Mix
from pipelines.sources.resolved import ResolvedSource

# The size of automatic blocks follows from the sources that have a weight.
_OF_WEIGHTS = re.compile(r" (mixture|stages)=\w+|(?<==auto)\(.*?\)")


@dataclass(frozen=True)
class MixOrder:
    """All that a mix's order is made of."""

    shuffle: str
    subset: SubsetName
    members: list[Members]
    mixture: Mixture
    lengths: LengthsName | None
    epoch_sizes: list[int]
    """With only the first source, the first two, and so on."""
    is_drawn_in_order: bool
    """Or else an epoch rearranges its draws, and any of them may have come once it has begun."""

    def name(self, sources: int, stages: int) -> str:
        """As it would be with only so many sources and later stages."""
        members = self.members[:sources]
        lengths = self.lengths.of(sum(map(len, members))) if self.lengths else ""
        mixture = self.mixture.name_for(sources, stages)
        return " ".join(filter(None, (self.shuffle, self.subset.of(members), mixture, lengths)))


class MixStates(States):
    def __init__(self, source: ResolvedSource, seed: int, order: MixOrder) -> None:
        whole = order.name(len(order.members), len(order.mixture.schedule.stages) - 1)
        super().__init__(source, len(order.mixture), seed, whole)
        self._mix: Mix = source.instance
        self._of_mix = order
        self._identities: dict[int, dict[str, Any]] = {}

    @cached_property
    def _fingerprints(self) -> list[Any]:
        return list(self._source.fingerprint())

    def _identity_at(self, position: Position) -> dict[str, Any]:
        begun = self._stages_begun(self._draws_at(position, len(self._of_mix.mixture)))
        if begun not in self._identities:
            named = set(self._mix.stages[0].weights)
            last_named = max(at for at, name in enumerate(self._mix.names) if name in named)
            sources = max(last_named + 1, self._sources_drawn(begun))
            self._identities[begun] = self._identity_of(sources, begun)
        return self._identities[begun]

    def _identity_of(self, sources: int, stages: int) -> dict[str, Any]:
        order, size = self._of_mix.name(sources, stages), self._of_mix.epoch_sizes[sources - 1]
        return self._named(order, size, self._fingerprints[:sources])

    def _accepted(self, state: Mapping[str, Any], position: Position) -> Position:
        prints, size = self._fingerprints, len(self._of_mix.mixture)
        counts = (n for n in range(len(prints), 0, -1) if data_name(prints[:n]) == state["data"])
        if (sources := next(counts, None)) is None or not state["samples"]:
            raise ConfigError(
                "The state is for other data: a source of the mix has changed, gone or moved.\n"
                f"Use the sources that it was saved with, with any new ones after them{OR_AFRESH}"
            )
        draws = self._draws_at(position, state["samples"])
        begun = self._stages_begun(draws)
        own = self._identity_of(sources, begun)
        if _OF_WEIGHTS.sub("", str(state["order"])) != _OF_WEIGHTS.sub("", own["order"]):
            require_identity(state, own)
        require_identity(state, {"seed": self._seed})
        if state["order"] != own["order"] or self._sources_drawn(begun) > sources:
            raise self._other_weights(
                draws, sources, _stages_in(state["order"]) == _stages_in(own["order"])
            )
        if state["samples"] == size:
            return position
        if state["samples"] != own["samples"] or not self._of_mix.is_drawn_in_order:
            raise ConfigError(
                f"The state is for epochs of {state['samples']:,} draws, and these have {size:,}."
                f"\nSet source.size={state['samples']}{OR_AFRESH}"
            )
        return Position(*divmod(draws, size))  # a new source has made the epochs longer

    def _draws_at(self, position: Position, size: int) -> int:
        """The first that cannot have come yet."""
        if position.finished or (position.done and not self._of_mix.is_drawn_in_order):
            return (position.epoch + 1) * size
        return position.epoch * size + position.done

    def _stages_begun(self, draws: int) -> int:
        return sum(stage.at < draws for stage in self._mix.stages[1:])

    def _sources_drawn(self, stages: int) -> int:
        """Up to the last that has had a weight."""
        return 1 + max(
            int(s.groups[-1]) for s in self._of_mix.mixture.schedule.stages[: stages + 1]
        )

    def _other_weights(self, draws: int, sources: int, has_same_stages: bool) -> ConfigError:
        """Whoever changes the first weights means them from now on, even after other stages."""
        newest = self._stages_begun(draws + 1)
        is_past = newest == self._stages_begun(draws)
        weights = self._mix.stages[0 if has_same_stages and is_past else newest].weights
        stage = yaml.safe_dump(
            {"at": draws, "weights": weights},
            default_flow_style=True,
            sort_keys=False,
            allow_unicode=True,
            width=float("inf"),
        )
        fix = "Put source.weights and the earlier source.stages back as they were"
        if sources < len(self._mix.names):
            fix += ", without the new sources (where there were no weights, list the old ones)"
        return ConfigError(
            f"The state was saved with other weights for its first {draws:,} draws.\n{fix}. To go "
            f"on with the new weights and repeat no sample, add this to source.stages:\n"
            f"  - {stage.strip()}"
        )


def _stages_in(order: str) -> list[str]:
    return re.findall(r" stages=\w+", order)
