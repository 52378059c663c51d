"""Numbers the classes as `source.classes` lists them."""

import numpy as np

from pipelines.core.errors import ConfigError, suggest
from pipelines.core.protocols import Indices
from pipelines.sources.class_names import require_distinct


def numbered_as_given(classes: list[str], path: str, names: list[str], labels: Indices) -> Indices:
    """`labels` are places in the `names` of a file. A name that no box has need not be listed."""
    require_distinct(classes)
    numbers = {name: number for number, name in enumerate(classes)}
    for label in np.unique(labels).tolist():
        if names[label] not in numbers:
            raise ConfigError(
                f'{path} has boxes of the class "{names[label]}", which source.classes lacks. '
                f"{suggest(names[label], classes)}\nList all classes that have boxes."
            )
    renumbered: Indices = np.array([numbers.get(name, -1) for name in names], np.int64)[labels]
    return renumbered
