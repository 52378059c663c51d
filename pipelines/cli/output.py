"""The file that `action.out` names."""

from pathlib import Path

from pipelines.core.errors import ConfigError, listed


def checked_output(out: str, suffixes: tuple[str, ...]) -> Path:
    """Before the work, which may take long."""
    path = Path(out).expanduser()
    if path.suffix.lower() not in suffixes:
        raise ConfigError(f"action.out is {out}.\nGive a file that ends in {listed(suffixes)}.")
    return path


def write_output(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise ConfigError(
            f"{path} cannot be written: {error.strerror}.\nCheck action.out."
        ) from None
