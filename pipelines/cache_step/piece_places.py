"""Where the pieces of a source's long samples lie, and for how long they hold."""

import os
import shutil
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipelines.cache_step.pieces import PieceFile
from pipelines.core.steps import Step

_SPARED_BYTES, _MOST_FILES_OPEN = 1 << 30, 64


class LastingPieces:
    """For samples that are known to be the same in every pass. Ranks and runs share them."""

    def __init__(self, file: PieceFile) -> None:
        self._file = file

    def file_for(self, step: Step, seeded: bool) -> PieceFile | None:
        """`step` has one sample."""
        return self._file

    def release_files(self) -> None:
        self._file.records.release_files()


class PassingPieces:
    """Other people's code may give something else each time. So it runs once in each pass over a
    sample, as it would without packing, and only this loader's workers share the result."""

    def __init__(self, folder: Path, new_file: Callable[[Path], PieceFile], draws: bool) -> None:
        self._folder, self._new_file, self._draws = folder, new_file, draws
        self._files: dict[str, PieceFile] = {}
        self._owner = os.getpid()
        weakref.finalize(self, _remove, folder, self._owner)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_files": {}}

    def file_for(self, step: Step, seeded: bool) -> PieceFile | None:
        name = f"lap-{step.epoch if step.laps is None else step.laps[0]}"
        if self._draws or seeded:
            if step.repeats is not None and step.repeats[0]:
                return None
            name += f"-epoch-{step.epoch}"
        if (file := self._files.get(name)) is None:
            self._files = {} if len(self._files) > _MOST_FILES_OPEN else self._files
            file = self._files[name] = self._new_file(self._folder / name)
            self._make_room(name)
        return file

    def release_files(self) -> None:
        self._files = {}
        _remove(self._folder, self._owner)

    def _make_room(self, name: str) -> None:
        """Earlier passes are over, unless a small source goes round many times at once."""
        with suppress(OSError):
            others = [(p.stat(), p) for p in self._folder.glob("lap-*") if p.name != name]
            spared = 0
            for status, path in sorted(others, key=lambda each: -each[0].st_mtime):
                if (spared := spared + status.st_size) > _SPARED_BYTES and path.is_file():
                    self._files.pop(path.name, None)
                    path.unlink()


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
