"""A YAML description of data becomes PyTorch batches.

Only these names, those of `pipelines.testing` and the classes of `pipelines.trainers` are public.
"""

from pipelines.core.startup import quitting_on_ctrl_c as _quitting_on_ctrl_c

with _quitting_on_ctrl_c():
    from pipelines import testing, trainers  # noqa: F401  (importing it joins loaders to Lightning)
    from pipelines.build import build, load
    from pipelines.components.registry import register
    from pipelines.core.content import Content
    from pipelines.core.context import Context
    from pipelines.core.deferred_sound import DeferredSound
    from pipelines.core.deferred_video import DeferredVideo
    from pipelines.core.deferred_volume import DeferredVolume
    from pipelines.core.errors import ConfigError, DataError
    from pipelines.decoders.images import decode_image
    from pipelines.sources.toolkit.files import Files
    from pipelines.sources.toolkit.renaming import field_names
    from pipelines.transforms.foreign.adapting import on_fields

__all__ = [
    "ConfigError",
    "Content",
    "Context",
    "DataError",
    "DeferredSound",
    "DeferredVideo",
    "DeferredVolume",
    "Files",
    "build",
    "decode_image",
    "field_names",
    "load",
    "on_fields",
    "register",
    "testing",
]
