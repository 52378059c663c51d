"""What the user has said of labels and splits. What is None is worked out from the files."""

from dataclasses import dataclass
from typing import Literal

from pipelines.core.errors import ConfigError
from pipelines.sources.class_names import require_distinct

LabelType = Literal["class", "int", "float", "text"]
LabelCase = Literal["keep", "lower"]
Unpaired = Literal["error", "leave_out"]


@dataclass(frozen=True)
class SplitTable:
    """A table that gives each picture's split."""

    table: str
    column: str | None = None
    names: list[str] | None = None
    """The splits that the numbers 0, 1, 2 stand for."""

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012


PicturesBySplit = bool | SplitTable


@dataclass(frozen=True)
class LabelOptions:
    labels: str | None
    classes: list[str] | None
    type: LabelType | None
    column: str | list[str] | None
    separator: str | None
    case: LabelCase | None
    missing: str | float | None
    class_level: int | list[int] | None
    columns: list[str] | Literal["all"] | None
    encoding: str | None

    def __post_init__(self) -> None:
        require_distinct(self.classes)
        if isinstance(self.column, list) and not 0 < len(self.column) == len(set(self.column)):
            raise ConfigError("source.label_column is empty or repeats a name.\nList each once.")
        if not self.gives_classes and (self.classes or self.separator):
            option = "classes" if self.classes else "label_separator"
            raise ConfigError(
                f"source.{option} is for classes, but source.label_type is {self.type}.\n"
                "Drop one of them."
            )

    @property
    def path(self) -> str | None:
        return None if self.labels in ("none", "folders") else self.labels

    @property
    def filler(self) -> str:
        """What an empty cell stands for."""
        return "" if self.missing is None else str(self.missing).removesuffix(".0")

    @property
    def gives_classes(self) -> bool:
        return self.type in (None, "class")

    @property
    def says_what_labels_are(self) -> bool:
        return bool(self.type or self.classes or self.separator)

    @property
    def says_that_folders_are_classes(self) -> bool:
        return bool(self.labels == "folders" or self.classes or self.class_level)

    @property
    def levels(self) -> list[int]:
        level = self.class_level or 1
        return level if isinstance(level, list) else [level]
