"""`loader.ray`, and how many actors with those options a cluster can hold."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ray

from pipelines.components.options import Seconds
from pipelines.config.settings import take_settings
from pipelines.core.errors import ConfigError, first_line, suggest
from pipelines.workers.cluster.actor_main import READS, BatchActor

# The others would name an actor, let it outlive the loader, or change how it is called.
_OF_RAY = (
    "num_cpus", "num_gpus", "memory", "resources", "accelerator_type", "label_selector",
    "fallback_strategy", "runtime_env", "scheduling_strategy",
)  # fmt: skip
# With no strategy, actors made inside a trainer's placement group could be confined to that.
_USUAL = {"num_cpus": 1, "scheduling_strategy": "SPREAD"}


@dataclass(frozen=True)
class _Waiting:
    patience: Seconds = 60.0


class ActorOptions:
    def __init__(self, section: Mapping[str, Any]) -> None:
        waiting, given = take_settings(_Waiting, section, "loader.ray")
        self.patience = waiting.patience
        """For how many seconds the cluster may have no room for a single actor."""
        if unknown := [key for key in given if key not in _OF_RAY]:
            known = suggest(unknown[0], [*_OF_RAY, "patience"])
            raise ConfigError(f"loader.ray.{unknown[0]} is not an option. {known}")
        self._given = _USUAL | {key: value for key, value in given.items() if value is not None}
        try:
            self.actor_class()
        except (TypeError, ValueError) as error:
            raise ConfigError(
                f"loader.ray: {first_line(str(error))}\nSee Ray's options for actors."
            ) from None

    def actor_class(self) -> Any:
        return ray.remote(concurrency_groups={READS: 1})(BatchActor).options(**self._given)

    @property
    def needs(self) -> dict[str, float]:
        """Of one actor, by Ray's names for resources."""
        given: dict[str, Any] = self._given
        needs = {"CPU": given["num_cpus"], "GPU": given.get("num_gpus")}
        needs |= {"memory": given.get("memory"), **given.get("resources", {})}
        return {name: amount for name, amount in needs.items() if amount}

    def actors_within(self, resources: Mapping[str, float]) -> int:
        """An actor that asks for nothing still takes a CPU's time."""
        needs = self.needs or {"CPU": 1}
        return math.floor(min(resources.get(name, 0) / each for name, each in needs.items()) + 1e-9)

    def capacity(self) -> int:
        """Beside placement groups, which hold the ranks of Ray Train."""
        reserved: dict[str, Counter[str]] = {}
        for group in ray.util.placement_group_table().values():
            for bundle, node in group["bundles_to_node_id"].items():
                if group["state"] == "CREATED":
                    reserved.setdefault(node, Counter()).update(group["bundles"][bundle])
        nodes = (node for node in ray.nodes() if node["Alive"])
        return sum(
            self.actors_within(Counter(node["Resources"]) - reserved.get(node["NodeID"], Counter()))
            for node in nodes
        )

    def describe_room(self) -> str:
        free, total, needs = ray.available_resources(), ray.cluster_resources(), self.needs
        asked = " and ".join(f"{amount:g} {name}" for name, amount in needs.items()) or "nothing"
        placing = self._given.keys() & {"label_selector", "accelerator_type"}
        found = ", ".join(
            f"{free.get(name, 0):g} of {total.get(name, 0):g} {name}" for name in needs or ["CPU"]
        )
        where = f" on a node that fits its {' and '.join(sorted(placing))}" if placing else ""
        return f"Each needs {asked}{where}, and the cluster has {found} free."
