"""What to say when an actor cannot get to work."""

import re
from typing import NoReturn

from pipelines.core.errors import ConfigError, DataError, first_line
from pipelines.workers.process_main import Failure

_INSTALL = "Install it on every node, or name it in loader.ray.runtime_env.pip."
_SHARE = (
    "Every node needs the data, and any other file that the config names, in a bucket or at the "
    "same path. It uses its own credentials, or those of storage.options."
)
_MISSING_PACKAGE = re.compile(r"ModuleNotFoundError|ImportError|No module named|pip install")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def cannot_build(failure: Failure, node: str) -> NoReturn:
    """The trainer has built the same config, so the error's own advice would mislead."""
    error = failure.error
    is_ours = isinstance(error, ConfigError | DataError)
    cause = first_line(str(error)) if is_ours else f"{type(error).__name__}: {error}."
    fix = _INSTALL if _MISSING_PACKAGE.search(f"{cause} {error}") else _SHARE
    kind = DataError if isinstance(error, DataError) else ConfigError
    refusal = kind(f"The Ray node {node} cannot make this loader's batches: {cause}\n{fix}")
    Failure(refusal, failure.trace).reraise("a Ray actor")


def cannot_start(error: BaseException) -> ConfigError:
    lines = _COLOUR.sub("", str(error)).strip().splitlines() or [type(error).__name__]
    if missing := [line.strip() for line in lines if "No module named" in line]:
        return ConfigError(
            f"A Ray actor cannot start: {missing[-1]}.\nInstall batch-pipelines[ray] on every "
            "node, or name it in loader.ray.runtime_env.pip."
        )
    return ConfigError(
        f"A Ray actor cannot start: {lines[-1].strip()}\nCheck loader.ray, and the node's log."
    )


def died_while_starting(error: BaseException) -> ConfigError:
    return ConfigError(
        f"Ray actors keep dying while they build the job: {first_line(str(error))}\n"
        "Check that the nodes' memory suffices, and see their logs."
    )
