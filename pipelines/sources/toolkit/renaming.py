"""The option `columns`, as a list of names or as `{old: new}`."""

from collections import Counter
from collections.abc import Iterable, Mapping

from pipelines.core.errors import ConfigError


def field_names(
    columns: Iterable[str] | Mapping[str, str | None] | None, **keyed_by_column: Iterable[str]
) -> dict[str, str]:
    """Turns a `columns` option, a list or `{old: new}`, into `{old: new}`.

    A new name of null keeps the old one. The other arguments are options such as `types`, which go
    by the names in the files. A new name in one of them is refused.
    """
    if not isinstance(columns, Mapping):
        return {name: name for name in columns or ()}
    names = {old: new or old for old, new in columns.items()}
    refuse_repeats(names.values())
    old_names = {new: old for old, new in names.items() if new not in names}
    for option, given in keyed_by_column.items():
        if wrong := next((name for name in given if name in old_names), None):
            raise ConfigError(
                f'source.{option} has "{wrong}", the new name of the column "{old_names[wrong]}".\n'
                f'It goes by the names in the files: write "{old_names[wrong]}" there.'
            )
    return names


def refuse_repeats(names: Iterable[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ConfigError(
            f'source.columns gives two columns the name "{twice[0]}".\nMake the new names differ.'
        )
