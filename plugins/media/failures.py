"""The errors that the readers share."""

from importlib.util import find_spec

from pipelines import ConfigError, DataError


def require(what: str, extra: str, *modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise ConfigError(
            f'{what} needs {" and ".join(missing)}.\npip install "batch-pipelines[{extra}]"'
        )


def undecodable(name: str, cause: str) -> DataError:
    return DataError(
        f"{name} cannot be decoded: {cause.rstrip('.')}.\n"
        "Replace the file, or pass loader.on_error=skip."
    )


def cut_short(name: str, size: int, stated: int) -> DataError:
    return DataError(
        f"{name} is cut short: it has {size:,} bytes, and its header says at least {stated:,}.\n"
        "Fetch the file again, or pass loader.on_error=skip."
    )
