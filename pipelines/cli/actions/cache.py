"""The `cache` action: lists and clears the cache folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pipelines.components.registry import ACTIONS
from pipelines.config.settings import read_settings
from pipelines.core.errors import ConfigError, counted
from pipelines.storage.cache.folder import cache_folder
from pipelines.storage.cache.inventory import SECTIONS, bookkeeping, disk_bytes, entries, remove


@ACTIONS.add("cache")
@dataclass(frozen=True)
class CacheAction:
    """Lists what the cache folder holds, or clears it.

    The sections are described in docs/reference/files.md#the-cache-folder.

    Args:
        clear: `true` empties the folder, and a section's name only that section.
    """

    clear: bool | Literal["index", "copies", "steps", "samples", "remote"] = False

    def __call__(self, config: dict[str, Any]) -> None:
        folder = cache_folder(read_settings(config).cache_dir)
        print(folder)
        for section, purpose in SECTIONS.items():
            found = entries(folder, section)
            size = sum(map(disk_bytes, found))
            cleared = self.clear in (True, section)
            if cleared:
                _remove_all([*found, *bookkeeping(folder, section)])
            count = counted(len(found), "entry", "entries")
            remark = "cleared" if cleared else purpose
            print(f"{section:<8}{count:>14}{size / 1e6:>12,.1f} MB  {remark}")


def _remove_all(found: list[Path]) -> None:
    try:
        for entry in found:
            remove(entry)
    except OSError as error:
        raise ConfigError(
            f"{error.filename} cannot be removed: {error.strerror}.\nCheck its permissions."
        ) from None
