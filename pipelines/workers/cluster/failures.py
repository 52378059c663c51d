"""What to say when an actor cannot get to work."""

import re

from pipelines.core.errors import ConfigError, DataError, first_line
from pipelines.workers.process_main import Failure

_INSTALL = "Install it on every node, or name it in loader.ray.runtime_env.pip."
_SHARE = (
    "Every node needs the data, and any other file that the config names, in a bucket or at the "
    "same path. It uses its own credentials, or those of storage.options."
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def lacks_a_package(error: BaseException) -> bool:
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, ImportError):
        cause = cause.__cause__ or cause.__context__
    return cause is not None or (isinstance(error, ConfigError) and "pip install" in str(error))


def unfit_node(error: Exception, node: str) -> Failure:
    """The trainer has built the same config, so the error's own advice would mislead."""
    is_ours = isinstance(error, ConfigError | DataError)
    cause = first_line(str(error)) if is_ours else f"{type(error).__name__}: {error}."
    lead = f"The Ray node {node} cannot make this loader's batches: {cause}"
    kind = DataError if isinstance(error, DataError) else ConfigError
    refusal = (
        ConfigError(f"{lead}\n{_INSTALL}") if lacks_a_package(error) else kind(f"{lead}\n{_SHARE}")
    )
    return Failure.of(error)._replace(error=refusal)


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
