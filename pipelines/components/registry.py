"""Components by name. Built-in ones and plugins register in the same way."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pipelines.components.options import instantiate, with_options
from pipelines.components.shipped import is_shipped
from pipelines.components.targets import (
    HYDRA_KEYS,
    create_nested,
    create_target,
    lacks_argument,
    resolve,
)
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, suggest

Factory = TypeVar("Factory", bound=Callable[..., Any])

# These names have always been ours. The list never grows.
_FIRST_RELEASED = {
    "source": (
        "csv", "hdf5", "images", "jsonl", "mix", "npy", "parquet", "synthetic", "tar", "text",
        "tsv",
    ),
    "transform": (
        "cache", "cast", "center_crop", "normalize", "pad", "random_crop", "random_flip",
        "random_resized_crop", "scale", "select", "to_tensor", "tokenize", "trim",
    ),
    "sharding": ("contiguous", "files", "interleaved", "none", "self"),
}  # fmt: skip


class Registry:
    """The components of one kind."""

    def __init__(
        self, kind: str, shared_keys: tuple[str, ...] = (), extensible: bool = True
    ) -> None:
        self.kind, self.shared_keys, self._extensible = kind, shared_keys, extensible
        self.factories: dict[str, Callable[..., Any]] = {}

    def add(self, name: str) -> Callable[[Factory], Factory]:
        if not isinstance(name, str):
            raise ConfigError(f'A {self.kind} needs a name: write @register.{self.kind}("name").')

        def decorate(factory: Factory) -> Factory:
            taken = self.factories.get(name)
            # The same definition may run again, as a notebook cell does.
            if taken is not None and _origin(taken) != _origin(factory):
                if self._gives_way(name, factory) != self._gives_way(name, taken):
                    self.factories[name] = taken if self._gives_way(name, factory) else factory
                    return factory
                raise ConfigError(
                    f'The {self.kind} "{name}" is registered twice: by {_origin(taken)} and by '
                    f"{_origin(factory)}.\nGive one of them another name."
                )
            self.factories[name] = factory
            return factory

        return decorate

    def _gives_way(self, name: str, factory: Callable[..., Any]) -> bool:
        """A user may have given the name to a component of theirs before we did."""
        return name not in _FIRST_RELEASED.get(self.kind, ()) and is_shipped(factory)

    def find(self, name: str, where: str) -> Callable[..., Any]:
        if not name:
            raise ConfigError(f"{where} has no type. {suggest('', sorted(self.factories))}")
        if name not in self.factories:
            own = "\nTo use one of your own, add its file with plugins=[FILE]."
            raise ConfigError(
                f'There is no {self.kind} "{name}". {suggest(name, sorted(self.factories), 50)}'
                + (own if self._extensible else "")
            )
        return self.factories[name]

    def create(
        self,
        section: Mapping[str, Any],
        where: str,
        context: Context | None = None,
        default: str = "",
    ) -> Any:
        """The component that a config section describes."""
        options = {key: value for key, value in section.items() if key != "type"}
        if options.get("_target_"):
            return create_target(options, where, context, self.shared_keys, self is TRANSFORMS)
        options.pop("_target_", None)
        factory = self.find(str(section.get("type") or default), where)
        return instantiate(factory, options, where, context, self.shared_keys)


class _FunctionRegistry(Registry):
    """A function whose first parameter is left open is the component, and takes its input there."""

    def __init__(
        self, kind: str, shared_keys: tuple[str, ...] = (), caller_gives: tuple[str, ...] = ()
    ) -> None:
        super().__init__(kind, shared_keys)
        self._caller_gives = caller_gives

    def create(
        self,
        section: Mapping[str, Any],
        where: str,
        context: Context | None = None,
        default: str = "",
    ) -> Any:
        target = section.get("_target_")
        name = str(section.get("type") or default)
        factory = resolve(target, f"{where}._target_") if target else self.find(name, where)
        options = {key: each for key, each in section.items() if key not in ("type", *HYDRA_KEYS)}
        if section.get("_args_") or not lacks_argument(factory, options):
            return super().create(section, where, context, default)
        options = create_nested(options, where, context)
        return with_options(factory, options, where, context, self._caller_gives)


def _origin(factory: Callable[..., Any]) -> str:
    # A spawned worker runs the main script again under this other name.
    module = factory.__module__.replace("__mp_main__", "__main__")
    return f"{module}.{getattr(factory, '__qualname__', type(factory).__name__)}"


SOURCES = Registry("source")
DECODERS = _FunctionRegistry("decoder", ("from", "root", "suffix"), caller_gives=("sample",))
TRANSFORMS = Registry("transform", ("only", "before"))
SHARDINGS = Registry("sharding", ("tail", "rank", "world_size"))
COLLATES = _FunctionRegistry("collate")
ACTIONS = Registry("action", extensible=False)
NAMED_SECTIONS = {"decode": DECODERS, "transforms": TRANSFORMS}
"""The sections of a config that hold a component under each key."""
BY_TITLE = {
    "Sources": SOURCES,
    "Decoders": DECODERS,
    "Transforms": TRANSFORMS,
    "Collate": COLLATES,
    "Sharding": SHARDINGS,
    "Actions": ACTIONS,
}


class register:  # noqa: N801
    """Decorators that make a class or function available by name: `@register.source("squares")`.

    They are `source`, `decoder`, `transform`, `collate` and `sharding`.
    """

    source = SOURCES.add
    decoder = DECODERS.add
    transform = TRANSFORMS.add
    collate = COLLATES.add
    sharding = SHARDINGS.add
