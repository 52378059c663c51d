"""What the sources whose samples lie in a set of files have in common."""

import os
from typing import Any

from pipelines.core.protocols import Indices
from pipelines.sources.numbering import Numbering
from pipelines.storage.file_set import FileSet


class FileSource:
    """`files` are as the user knows them, even where copies are read in their place."""

    def __init__(self, files: FileSet, numbering: Numbering, facts: dict[str, Any]) -> None:
        self._files, self._numbering = files, numbering
        self.facts, self.file_sizes = facts, numbering.file_sizes

    def __len__(self) -> int:
        return self._numbering.size

    def signature(self) -> str:
        return self._files.signature

    def fingerprint(self) -> str:
        return self._files.fingerprint()

    def folders_of(self, indices: Indices) -> list[str]:
        numbers = self._numbering.locate(indices)[0].tolist()
        folders = {number: os.path.dirname(self._files.paths[number]) for number in set(numbers)}
        return [folders[number] for number in numbers]

    def release_files(self) -> None:
        self._files.reader.release_files()


def file_facts(files: FileSet, passed_over: int) -> dict[str, Any]:
    """For the summary."""
    return {"files": len(files), "bytes": int(files.sizes.sum()), "files passed over": passed_over}
