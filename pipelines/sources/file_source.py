"""What the sources whose samples lie in a set of files have in common."""

from typing import Any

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

    def release_files(self) -> None:
        self._files.reader.release_files()


def file_facts(files: FileSet, passed_over: int) -> dict[str, Any]:
    """For the summary."""
    return {"files": len(files), "bytes": int(files.sizes.sum()), "files passed over": passed_over}
