"""Makes the object that a section with `_target_` describes, from the keys that Hydra knows.

Hydra's `instantiate` is not used, since it does none of these: check options against their
annotations and name the key that is wrong, pass a `Context`, and leave uncalled a generator
function or a function that still lacks its sample.
"""

import inspect
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from pipelines.components.options import instantiate, options_of
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, describe

HYDRA_KEYS = ("_target_", "_args_", "_partial_", "_convert_", "_recursive_")


def resolve(name: object, where: str) -> Any:
    try:
        return pkgutil.resolve_name(str(name))
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(
            f'{where}: cannot import "{name}": {str(error).rstrip(".")}.\n'
            "Give the dotted name of a class or function that Python can import. For a module of "
            "your own, put its folder on PYTHONPATH."
        ) from None


def create_target(
    section: Mapping[str, Any],
    where: str,
    context: Context | None = None,
    beside: Iterable[str] = (),
    wants_callable: bool = False,
) -> Any:
    """With `wants_callable`, a function that still lacks its argument is not called but given."""
    target = resolve(section["_target_"], f"{where}._target_")
    arguments = create_nested(section.get("_args_", []), f"{where}._args_", context)
    given = {key: value for key, value in section.items() if key not in HYDRA_KEYS}
    options = create_nested(given, where, context)
    if (
        section.get("_partial_")
        or inspect.isgeneratorfunction(target)  # a stream, called anew for each epoch
        or (wants_callable and not arguments and lacks_argument(target, options))
    ):
        return partial(target, *arguments, **options) if arguments or options else target
    try:
        factory = partial(target, *arguments) if arguments else target
        return instantiate(factory, options, where, context, beside)
    except (ConfigError, DataError):
        raise
    except Exception as error:
        raise ConfigError(
            f"{where}: {section['_target_']} failed: {describe(error)}\nCheck its options."
        ) from error


def lacks_argument(target: Callable[..., Any], options: Mapping[str, Any]) -> bool:
    if inspect.isclass(target):
        return False
    first = next(iter(options_of(target)), None)
    return first is not None and first.name not in options and first.default is first.empty


def create_nested(value: Any, where: str, context: Context | None) -> Any:
    if isinstance(value, list):
        return [create_nested(item, f"{where}.{at}", context) for at, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if "_target_" in value:
        return create_target(value, where, context, wants_callable=True)
    return {key: create_nested(item, f"{where}.{key}", context) for key, item in value.items()}
