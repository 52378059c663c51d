"""The command line, with one module for each action."""

from pipelines.cli.entry import main

__all__ = ["main"]
