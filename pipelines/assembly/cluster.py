"""Whether a config asks for a Ray cluster. It imports Ray only if so."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from pipelines.config.settings import LoaderSettings
from pipelines.core.errors import ConfigError

if TYPE_CHECKING:
    from pipelines.workers.cluster.options import ActorOptions


def actor_options(options: LoaderSettings) -> "ActorOptions | None":
    if options.mode != "ray" or options.workers == 0:
        return None
    if find_spec("ray") is None:
        raise ConfigError('loader.mode=ray needs Ray.\npip install "batch-pipelines[ray]"')
    from pipelines.workers.cluster.options import ActorOptions

    return ActorOptions(options.ray or {})
