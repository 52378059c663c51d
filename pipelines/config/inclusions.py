"""Refuses `defaults` lists that include each other more often than Hydra could follow."""

import posixpath
from collections.abc import Iterator
from typing import Any

from omegaconf import Container, OmegaConf

from pipelines.core.errors import ConfigError

_MOST_FILES = 2_000


class Inclusions:
    """Which config includes which, as far as Hydra has read them."""

    def __init__(self) -> None:
        self._included: dict[str, list[str]] = {}

    def add(self, name: str, config: Container) -> None:
        defaults = OmegaConf.select(config, "defaults", throw_on_resolution_failure=False)
        if not OmegaConf.is_list(defaults):
            return
        entries: Any = OmegaConf.to_container(defaults)
        self._included[_without_suffix(name)] = list(_names(entries, posixpath.dirname(name)))
        counts: dict[str, int] = {}

        def count(each: str) -> int:
            if each not in counts:
                counts[each] = 1  # a circle is reported when Hydra runs into it
                counts[each] = 1 + sum(map(count, self._included.get(each, ())))
            return counts[each]

        if count(largest := max(self._included, key=count)) > _MOST_FILES:
            raise ConfigError(
                f'The `defaults` of "{largest}" include more than {_MOST_FILES:,} files.\n'
                "Look for files that each include the next more than once."
            )


def _names(entries: list[Any], folder: str) -> Iterator[str]:
    for entry in entries:
        if isinstance(entry, dict):
            for key, options in entry.items():
                group = str(key).rpartition(" ")[2].partition("@")[0]
                for option in options if isinstance(options, list) else [options]:
                    yield _without_suffix(posixpath.join(folder, group, str(option)))
        else:
            yield _without_suffix(posixpath.join(folder, str(entry).partition("@")[0]))


def _without_suffix(name: str) -> str:
    return name.lstrip("/").removesuffix(".yaml").removesuffix(".yml")
