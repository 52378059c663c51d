"""One module for each action. An action is called with the config, and may return an exit code."""

from pipelines.cli.actions import (
    cache,
    check,
    inspect,
    list_components,
    preview,
    profile,
    run,
    tune,
)

__all__ = ["cache", "check", "inspect", "list_components", "preview", "profile", "run", "tune"]
