"""Finds the mask of each picture."""

import os

from pipelines.core.context import Context
from pipelines.core.errors import counted
from pipelines.core.suffixes import IMAGE_SUFFIXES
from pipelines.sources.images.pictures import Pictures
from pipelines.storage import store_for
from pipelines.storage.listing import list_files

_NO_MASK = (
    "Add it, or pass source.unpaired=leave_out. Masks that are named otherwise pair by globs: "
    "source: {type: files, fields: {image: images/*.jpg, mask: masks/*_mask.png}}."
)


def find_masks(
    pictures: Pictures, settled: bool, leave_out: bool, context: Context
) -> dict[int, str]:
    """By the number of the picture. `settled` says that the user has named the folder."""
    if (folder := pictures.layout.masks) is None:
        return {}
    store, matcher = store_for(context), pictures.matcher
    masks = list_files(store, folder, IMAGE_SUFFIXES, option="source.masks", progress=False).paths
    partners = matcher.partners(masks, folder)
    if (alone := matcher.without(partners)) and not (leave_out and partners):
        raise matcher.unpaired(alone, f"mask in {folder}", masks, _NO_MASK)
    if settled:
        return partners
    if_meant = f"If they are right as they are, pass source.masks={os.path.basename(folder)}."
    rival = os.path.join(pictures.layout.folder, "labels")
    if rival != folder and store.kind(rival) == "folder" and pictures.folders.holds_pictures(rival):
        context.doubt(
            f"The masks are read from {folder}, and the images in {rival} are not.\n"
            "Name the folder that is meant in source.masks."
        )
    if masks[0].lower().endswith((".jpg", ".jpeg")):
        context.doubt(
            f"Masks such as {masks[0]} are JPEGs, whose edges have values that are no class.\n"
            f"Use the PNG files if there are any, or remap the values. {if_meant}"
        )
    if len(masks) > len(partners) and not (leave_out or pictures.is_picked):
        context.doubt(
            f"{folder} has {counted(len(masks) - len(partners), 'mask')} without an image, "
            f"such as {min(set(masks) - set(partners.values()))}.\n"
            "Restore the images, or pass source.unpaired=leave_out."
        )
    return partners
