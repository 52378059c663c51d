"""The option `classes`, which several sources have."""

from pipelines.core.errors import ConfigError


def require_distinct(classes: list[str] | None) -> None:
    if classes is not None and len(set(classes)) < len(classes):
        raise ConfigError("source.classes repeats a name.\nList each class once.")
