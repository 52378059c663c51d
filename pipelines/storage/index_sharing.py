"""How a machine comes by an index that its cache folder lacks."""

from collections.abc import Callable
from pathlib import Path


class IndexSharing:
    """By default it builds each itself."""

    def __init__(self) -> None:
        self.in_use: dict[str, Path] = {}
        """The files of this run's indexes, by the names that they have on any machine."""

    def obtain(
        self, name: str, draft: Path, is_sound: Callable[[], bool], build: Callable[[], None]
    ) -> None:
        """Fills `draft`, which `build` also does."""
        build()


class BorrowedIndexes(IndexSharing):
    """`borrow(name, file)` writes another machine's index to the file, if it has that one."""

    def __init__(self, borrow: Callable[[str, Path], bool], otherwise: IndexSharing) -> None:
        super().__init__()
        self._borrow, self._otherwise = borrow, otherwise

    def obtain(
        self, name: str, draft: Path, is_sound: Callable[[], bool], build: Callable[[], None]
    ) -> None:
        if not (self._borrow(name, draft) and is_sound()):
            self._otherwise.obtain(name, draft, is_sound, build)
