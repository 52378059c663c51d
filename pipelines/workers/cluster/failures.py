"""Tells the faults of a node from those of a sample, and says what to do about them."""

import os
import re
from collections.abc import Iterator

from pipelines.core.errors import ConfigError, DataError, first_line
from pipelines.workers.process_main import Failure

_INSTALL = "Install it on every node, or name it in loader.ray.runtime_env.pip."
_SHARE = (
    "Every node needs the data in a bucket or at the same path, and any other file at the same "
    "path."
)
_GIVE_ACCESS = (
    "The trainer's variables are not sent, so give an endpoint or credentials in "
    "storage.options or loader.ray.runtime_env.env_vars."
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def _chain_of(error: BaseException | None, with_handled: bool) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or (error.__context__ if with_handled else None)


def lacks_a_package(error: BaseException) -> bool:
    """Code that has fallen back on another package, and then meets a bad sample, lacks none."""
    is_said = isinstance(error, ConfigError) and "pip install" in str(error)
    return is_said or any(isinstance(each, ImportError) for each in _chain_of(error, False))


def missing_files(error: BaseException) -> list[str]:
    lacking = FileNotFoundError, NotADirectoryError, PermissionError
    names = (each.filename for each in _chain_of(error, True) if isinstance(each, lacking))
    return [os.fsdecode(name) for name in names if isinstance(name, str | bytes | os.PathLike)]


def require_absent_here(files: list[str], node: str | None) -> None:
    """A sample whose file only an actor lacks is not bad, and must not be skipped."""
    if readable := [file for file in files if os.access(file, os.R_OK)]:
        raise DataError(
            f"The Ray node {node} cannot read {readable[0]}, which this machine can.\nPut it on a "
            "mount that all nodes share, or in a bucket. Of your code's folder, only the modules "
            "are sent."
        )


def unfit_node(error: BaseException, node: str) -> Failure:
    """The trainer has built the same config, so the error's own advice would mislead."""
    is_ours = isinstance(error, ConfigError | DataError)
    cause = first_line(str(error)) if is_ours else f"{type(error).__name__}: {error}."
    lead = f"The Ray node {node} cannot make this loader's batches: {cause}"
    if lacks_a_package(error):
        return Failure.of(error)._replace(error=ConfigError(f"{lead}\n{_INSTALL}"))
    kind = DataError if isinstance(error, DataError) else ConfigError
    fix = f"{_SHARE} {_GIVE_ACCESS}" if "://" in cause or not is_ours else _SHARE
    return Failure.of(error)._replace(error=kind(f"{lead}\n{fix}"))


def cannot_start(error: BaseException) -> ConfigError:
    lines = _lines_of(error)
    if missing := [line for line in lines if "No module named" in line]:
        return ConfigError(
            f"A Ray actor cannot start: {missing[-1]}.\nInstall batch-pipelines[ray] on every "
            "node, or name it in loader.ray.runtime_env.pip."
        )
    return ConfigError(
        f"A Ray actor cannot start: {lines[-1]}\nCheck loader.ray, and the node's log."
    )


def died_while_starting(error: BaseException) -> ConfigError:
    return ConfigError(
        f"Ray actors keep dying while they build the job: {_lines_of(error)[0]}\n"
        "Check that the nodes' memory suffices, and see their logs."
    )


def keeps_failing(error: BaseException, is_death: bool, times: int, samples: str) -> DataError:
    if is_death:
        return DataError(
            f"{times} Ray actors have died on {samples}.\n"
            "Check these samples with loader.workers=0, and that the nodes' memory suffices."
        )
    return DataError(
        f"Ray has failed {times} times on {samples}: {_lines_of(error)[-1]}\n"
        "Check that a few batches fit the nodes' object stores, and see their logs."
    )


def _lines_of(error: BaseException) -> list[str]:
    lines = _COLOUR.sub("", str(error)).strip().splitlines()
    return [line.strip() for line in lines] or [type(error).__name__]
