"""What picture transforms and their source must know of each other."""

from pipelines.assembly.source_transforms import for_all_sources
from pipelines.assembly.transforms import Transforms
from pipelines.sources.resolved import ResolvedSource
from pipelines.transforms.crops import FixedCrop
from pipelines.transforms.mixup import Mixup


def cuts_volumes(transforms: Transforms) -> bool:
    made = (each.instance for each in for_all_sources(transforms).values())
    return any(isinstance(each, FixedCrop) and each.cuts_volumes for each in made)


def give_classes(transforms: Transforms, source: ResolvedSource) -> None:
    for transform, _ in transforms.values():
        if isinstance(transform, Mixup) and not transform.classes and source.classes is not None:
            transform.classes = len(source.classes)
