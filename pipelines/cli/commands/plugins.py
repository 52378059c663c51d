"""The argument `plugins=[...]`, which commands take as a config does."""

from pipelines.components.discovery import import_plugins
from pipelines.config.plain import read_arguments
from pipelines.config.settings import read_settings
from pipelines.core.progress import notice


def after_importing_plugins(arguments: list[str]) -> list[str]:
    """The other arguments."""
    naming = [each for each in arguments if each.startswith("plugins=")]
    named = read_settings(read_arguments(naming)).plugin_names if naming else []
    import_plugins(named, on_failure=lambda error: notice(str(error)))
    return [each for each in arguments if each not in naming]
