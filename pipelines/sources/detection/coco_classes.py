"""Numbers COCO's categories without gaps, and alike in all splits."""

from collections import Counter
from typing import Any, TypeAlias

from pipelines.core.context import Context
from pipelines.core.errors import DataError, first_line, listed
from pipelines.sources.detection.coco_file import read_coco
from pipelines.sources.detection.coco_layout import files_of_all_splits
from pipelines.storage import store_for
from pipelines.storage.listing import natural_key

Categories: TypeAlias = list[tuple[Any, str]]
"""The id and the name of each."""
_Key: TypeAlias = tuple[str, int]
"""A name, and how many lower ids have it too. Roboflow's unused id 0 often shares one."""


def shared_numbers(context: Context, path: str, own: Categories) -> tuple[list[str], list[int]]:
    """The classes of all splits in the order of their ids, and the number of each of `own`."""
    ids: dict[_Key, Any] = {}
    for file in files_of_all_splits(store_for(context), path):
        categories = own if file == path else _categories_in(context, file)
        for key, (id, _) in zip(_keys(categories), categories, strict=True):
            ids.setdefault(key, id)
    ordered = sorted(ids, key=lambda key: _order(ids[key]))
    numbers = {key: number for number, key in enumerate(ordered)}
    uses = Counter(map(str, ids.values()))
    if rivals := [name for name, at in ordered if uses[str(ids[name, at])] > 1]:
        context.doubt(
            f"The splits of {path} give one category id to different names, which count as "
            f"different classes: {listed(rivals)}.\nList the classes in source.classes to be sure."
        )
    return [name for name, _ in ordered], [numbers[key] for key in _keys(own)]


def _categories_in(context: Context, path: str) -> Categories:
    try:
        return list(read_coco(context, path).facts["categories"])
    except DataError as error:
        context.doubt(
            f"The classes of another split are unknown: {first_line(str(error))}\nList the classes "
            "in source.classes, so that each has one number in all splits."
        )
        return []


def _keys(categories: Categories) -> list[_Key]:
    seen, keys = Counter[str](), {}
    for at in sorted(range(len(categories)), key=lambda at: _order(categories[at][0])):
        name = categories[at][1]
        keys[at] = name, seen[name]
        seen[name] += 1
    return [keys[at] for at in range(len(categories))]


def _order(id: Any) -> tuple[Any, ...]:
    return (0, id) if isinstance(id, int | float) else (1, natural_key(str(id)))
