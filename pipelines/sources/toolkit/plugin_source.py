"""The base of the sources that `Files` makes."""

from collections.abc import Callable
from typing import Any

from pipelines.sources.file_source import FileSource
from pipelines.sources.numbering import Numbering
from pipelines.storage.file_set import FileSet


class PluginSource(FileSource):
    """Ours, but for the plugin's `function`, which makes the values."""

    def __init__(
        self,
        files: FileSet,
        numbering: Numbering,
        facts: dict[str, Any],
        function: Callable[..., Any],
    ) -> None:
        super().__init__(files, numbering, facts)
        self.function, self.work = function, getattr(function, "work", None)
        self.gives_new_values = getattr(function, "gives_new_values", False)
        self.fixed_sample_bytes = getattr(function, "fixed_sample_bytes", None)

    def release_files(self) -> None:
        super().release_files()
        if hasattr(self.function, "release_files"):
            self.function.release_files()
