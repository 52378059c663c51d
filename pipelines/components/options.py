"""Calls a component with options from a config, checked against its annotations."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from os import PathLike
from types import SimpleNamespace
from typing import Annotated, Any, TypeAlias, TypeVar, get_type_hints

import pydantic

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, listed, suggest

T = TypeVar("T")

Positive: TypeAlias = Annotated[int, pydantic.Field(gt=0)]
Count: TypeAlias = Annotated[int, pydantic.Field(ge=0)]
Amount: TypeAlias = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)]
NonNegative: TypeAlias = Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)]
Seconds: TypeAlias = NonNegative
Level: TypeAlias = Annotated[int, pydantic.Field(ge=0, le=255)]
Share: TypeAlias = Annotated[float, pydantic.Field(ge=0, le=1)]

_VALIDATION = pydantic.ConfigDict(arbitrary_types_allowed=True)


def instantiate(
    factory: Callable[..., T],
    options: Mapping[str, Any],
    where: str,
    context: Context | None = None,
    beside: Iterable[str] = (),
) -> T:
    """`factory(**options)`.

    For messages, `where` is the options' key in the config and `beside` the other keys under it.
    """
    arguments = checked_options(factory, options, where, beside)
    prefix = f"{where}." if where else ""
    _complete(arguments, factory, list(_named(factory).values()), prefix, context)
    try:
        return factory(**arguments)
    except OptionError as error:
        raise ConfigError(f"{prefix}{error}") from None


def with_options(
    function: Callable[..., T],
    options: Mapping[str, Any],
    where: str,
    context: Context | None,
    caller_gives: tuple[str, ...] = (),
) -> Callable[..., T]:
    """`function` with all its arguments but the first, and those that its `caller_gives`."""
    arguments = checked_options(function, options, where)
    rest = [each for each in list(_named(function).values())[1:] if each.name not in caller_gives]
    _complete(arguments, function, rest, f"{where}.", context)
    return partial(function, **arguments) if arguments else function


def _complete(
    arguments: dict[str, Any],
    factory: Callable[..., Any],
    parameters: list[inspect.Parameter],
    prefix: str,
    context: Context | None,
) -> None:
    for parameter in parameters:
        name = parameter.name
        if annotation_of(factory, parameter) is Context:
            arguments.setdefault(name, context)
        elif name not in arguments and parameter.default is parameter.empty:
            raise ConfigError(f"{prefix}{name} is required. Add {prefix}{name}=VALUE.")


def checked_options(
    factory: Callable[..., Any], options: Mapping[str, Any], where: str, beside: Iterable[str] = ()
) -> dict[str, Any]:
    """`options` as the types that `factory` wants, which is not called."""
    prefix = f"{where}." if where else ""
    annotations = {name: annotation_of(factory, each) for name, each in _named(factory).items()}
    known = [name for name in annotations if annotations[name] is not Context]
    checked = {}
    for name, value in options.items():
        if name in known:
            checked[name] = _checked(value, annotations[name], prefix + name)
        elif takes_option(factory, name):
            checked[name] = value
        else:
            raise ConfigError(
                f"{prefix}{name} is not an option. {suggest(name, [*known, *beside])}"
            )
    return checked


def takes_option(factory: Callable[..., Any], name: str) -> bool:
    return any(
        each.kind is each.VAR_KEYWORD or (each.name == name and each.kind != each.VAR_POSITIONAL)
        for each in options_of(factory)
    )


def _named(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = parameters_of(factory)
    return {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def parameters_of(factory: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(factory).parameters.values())
    except ValueError:  # some compiled functions have no signature
        return [inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)]


def options_of(factory: Callable[..., Any]) -> list[inspect.Parameter]:
    """The parameters that a config may set."""
    return [each for each in parameters_of(factory) if annotation_of(factory, each) is not Context]


class OptionError(Exception):
    """Raised by a component that does not know its key; the text starts with the option."""


def annotation_of(factory: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    if annotation is parameter.empty:
        return Any
    if isinstance(annotation, type):
        return annotation
    module = sys.modules.get(getattr(factory, "__module__", ""))
    # One at a time, so that a name which cannot be resolved spoils only its own parameter.
    alone = SimpleNamespace(__annotations__={parameter.name: annotation})
    try:
        hints = get_type_hints(alone, vars(module) if module else {}, include_extras=True)
    except (NameError, AttributeError, TypeError):  # for type checkers only, or no type at all
        return Any if isinstance(annotation, str) else annotation
    return hints[parameter.name]


def adapter_for(annotation: Any) -> pydantic.TypeAdapter[Any]:
    try:
        # With its spelling, since `int | float` equals `float | int` and converts otherwise.
        return _kept_adapter(annotation, repr(annotation))
    except TypeError:  # it cannot be hashed
        return _new_adapter(annotation)


@lru_cache(512)
def _kept_adapter(annotation: Any, spelling: str) -> pydantic.TypeAdapter[Any]:
    return _new_adapter(annotation)


def _new_adapter(annotation: Any) -> pydantic.TypeAdapter[Any]:
    for config in (_VALIDATION, None):  # models and dataclasses bring their own
        with suppress(pydantic.PydanticUserError, NameError):
            adapter = pydantic.TypeAdapter(annotation, config=config)
            if getattr(adapter, "pydantic_complete", True):  # or a name within it is unknown
                return adapter
    return pydantic.TypeAdapter(Any)  # other people's annotations need not suit pydantic


def _checked(value: Any, annotation: Any, key: str) -> Any:
    adapter = adapter_for(annotation)
    try:
        checked = adapter.validate_python(value)
    except pydantic.ValidationError as error:
        try:
            return adapter.validate_python(_as_text(value))
        except pydantic.ValidationError:
            raise ConfigError(_explain(error, value, key)) from None
    if isinstance(value, bool) and type(checked) in (int, float):
        raise ConfigError(f"{key} is {str(value).lower()}, but it should be a number.")
    return checked


def _as_text(value: Any) -> Any:
    """Whole numbers and paths as strings: a folder or a column may well be called 2024."""
    if isinstance(value, dict):
        return {_as_text(name): _as_text(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return str(value) if type(value) is int or isinstance(value, PathLike) else value


def _explain(error: pydantic.ValidationError, value: Any, key: str) -> str:
    problems = error.errors()
    # Of a union's complaints, those about an item inside the value say the most.
    inner = [problem for problem in problems if problem["input"] is not value]
    if inner:
        problems = [problem for problem in inner if problem["input"] is inner[0]["input"]]
    culprit = problems[0]["input"]
    wanted = dict.fromkeys(_plainly(problem["msg"]) for problem in problems)
    place = f"{key} {'holds' if inner else 'is'} {'null' if culprit is None else repr(culprit)}"
    if not problems[0]["msg"].startswith("Input should be "):
        return f"{place}: {listed(wanted)}."
    quote = isinstance(culprit, bool | float) and "a string" in wanted
    fix = "\nPut it in quotes to keep it as text." if quote else ""
    if isinstance(culprit, str) and "," in culprit:
        fix = "\nWrite a list as [a,b]. To try each value in turn, pass --multirun."
    return f"{place}, but it should be {' or '.join(wanted)}.{fix}"


def _plainly(complaint: str) -> str:
    wanted = complaint.removeprefix("Input should be ").split(", unable")[0]
    return wanted.replace("a valid integer", "an integer").replace("a valid ", "a ")
