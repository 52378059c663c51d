"""`loader.ray`, and how many actors with those options a cluster can hold."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import ray
from ray.exceptions import RuntimeEnvSetupError
from ray.runtime_env import RuntimeEnv

from pipelines.components.options import instantiate
from pipelines.config.settings import RaySettings
from pipelines.core.errors import ConfigError, first_line, quoted, suggest
from pipelines.workers.cluster.actor_main import READS, BatchActor


@contextmanager
def blaming_options() -> Iterator[None]:
    """Ray checks some options when they are set, and others only when an actor is made."""
    try:
        yield
    except (TypeError, ValueError, RuntimeEnvSetupError) as error:
        raise ConfigError(
            f"loader.ray: {first_line(str(error))}\nSee Ray's options for actors."
        ) from None


class ActorOptions:
    def __init__(self, section: Mapping[str, Any]) -> None:
        if isinstance(section.get("memory"), str):
            raise ConfigError(
                f"loader.ray.memory is {quoted(section['memory'])}.\n"
                "Give a number of bytes, such as 2000000000."
            )
        if "address" in section:
            raise ConfigError(
                "loader.ray.address is not an option.\nSet RAY_ADDRESS, or call ray.init() first."
            )
        is_set = {key: value for key, value in section.items() if value is not None}
        given = dict(vars(instantiate(RaySettings, is_set, "loader.ray")))
        self.patience, self.compare = given.pop("patience"), given.pop("compare")
        if isinstance(environment := given.get("runtime_env"), dict):
            # Ray would pass over a misspelt one.
            _require_known(environment, sorted(RuntimeEnv.known_fields), "loader.ray.runtime_env")
            given["runtime_env"] = _with_text_variables(environment)
        self._given = {key: value for key, value in given.items() if value is not None}
        with blaming_options():
            self.actor_class()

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

    def lacking(self) -> set[str]:
        """The resources of which too little is free for one more actor."""
        free = ray.available_resources()
        return {name for name, each in self.needs.items() if free.get(name, 0) < each}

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
        where = f" that fits its {' and '.join(sorted(placing))}" if placing else ""
        split = "" if self.capacity() else ", but no node has that much"
        return f"Each needs {asked} on one node{where}, and the cluster has {found} free{split}."


def _require_known(given: Iterable[str], known: list[str], section: str) -> None:
    if unknown := [key for key in given if key not in known]:
        raise ConfigError(f"{section}.{unknown[0]} is not an option. {suggest(unknown[0], known)}")


def _with_text_variables(environment: dict[str, Any]) -> dict[str, Any]:
    """A config reads the 1 of `HF_HUB_OFFLINE=1` as a number."""
    if not isinstance(variables := environment.get("env_vars"), dict):
        return environment
    texts = {n: json.dumps(each) for n, each in variables.items() if isinstance(each, int | float)}
    return environment | {"env_vars": variables | texts}
