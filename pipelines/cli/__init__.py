"""The command line, with one module for each action."""

from pipelines.core.startup import quitting_on_ctrl_c

with quitting_on_ctrl_c():
    from pipelines.cli.entry import main

__all__ = ["main"]
