"""What picture transforms and their source must know of each other."""

from pipelines.assembly.source_transforms import for_all_sources
from pipelines.assembly.transforms import Transforms
from pipelines.sources.resolved import ResolvedSource
from pipelines.transforms.mixup import Mixup
from pipelines.transforms.remap import Remap
from pipelines.transforms.views import cuts_volumes


def reads_patches(transforms: Transforms) -> bool:
    return any(cuts_volumes(each.instance) for each in transforms.values())


def give_classes(transforms: Transforms, source: ResolvedSource) -> None:
    """Unless a `remap` has changed them."""
    remapped: list[str] = []
    for transform, _ in for_all_sources(transforms).values():
        if isinstance(transform, Remap):
            remapped += transform.fields
        elif isinstance(transform, Mixup) and transform.label not in remapped:
            transform.source_classes = None if source.classes is None else len(source.classes)
