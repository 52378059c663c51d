"""The `yolo` source."""

import difflib
from contextlib import suppress
from typing import Literal

import numpy as np

from pipelines.components.options import Positive
from pipelines.components.registry import register
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, counted
from pipelines.core.progress import notice
from pipelines.core.protocols import Array
from pipelines.decoders.images import MAX_PIXELS, Color
from pipelines.sources.detection.box_table import BoxTable, clipped
from pipelines.sources.detection.given_classes import numbered_as_given
from pipelines.sources.detection.pictures_with_boxes import PictureOptions, PicturesWithBoxes
from pipelines.sources.detection.yolo_labels import (
    LabelFiles,
    LineFormat,
    find_label_files,
    read_labels,
)
from pipelines.sources.detection.yolo_layout import DataYaml
from pipelines.storage import store_for

# Ultralytics advises up to this share of pictures without objects.
_USUAL_BACKGROUND = 0.1


@register.source("yolo")
class Yolo(PicturesWithBoxes):
    """Images with the boxes and labels of a YOLO data set.

    ```yaml
    source: {type: yolo, path: helmets/data.yaml}
    ```

    The fields are `image`, `boxes` (N x 4 float32, xyxy in pixels) and `labels`.

    - A split in `data.yaml` is a folder, a txt file that lists images, or a list of those.
      Roboflow's `../train/images` is found.
    - Label files lie in `labels/` where the images lie in `images/`, or else beside them. A warning
      counts those without an image.
    - An outline or an oriented box gives the box around it. A pose, which `kpt_shape` declares,
      gives its box. Any other line makes a bad sample.

    Args:
        path: `data.yaml` or its folder.
        root: The folder at which the splits start, in place of the file's own `path`.
        classes: The names, in the order of their numbers. If they are as many as the file's `names`
            and none is among those, they rename them.
        unlabelled: An image without a label file has no boxes. By default that is a warning for
            over a tenth of the images, and an error for all. `background` accepts them, and `error`
            refuses any.
        clip: Boxes are cut to their image, and empty ones left out, with a warning unless this is
            `true`. `false` gives them as stated.
        color: The channels of each image.
        reduced_decoding: As for the `image` decoder.
        max_pixels: As for the `image` decoder.
    """

    def __init__(
        self,
        context: Context,
        path: str,
        root: str | None = None,
        classes: list[str] | None = None,
        unlabelled: Literal["background", "error"] | None = None,
        clip: bool | None = None,
        color: Color = "rgb",
        reduced_decoding: bool = True,
        max_pixels: Positive = MAX_PIXELS,
    ) -> None:
        layout = DataYaml(context, path, root)
        names = layout.classes() if classes is None else _names_beside(layout, classes)
        self.classes = names if classes is None else classes
        pictures, are_whole_folders = layout.pictures()
        files = find_label_files(store_for(context), pictures)
        files = files if are_whole_folders else files._replace(unclaimed=[])
        if unlabelled != "background" and len(files.owners) < len(pictures):
            _tell_of_unlabelled(context, files, unlabelled == "error")
        elif files.unclaimed:
            files_alone = counted(len(files.unclaimed), "label file")
            notice(f"There is no image for {files_alone}, such as {files.unclaimed[0]}.")

        paths = [files.expected[number] for number in files.owners]
        form = LineFormat(len(names), layout.keypoint_values())
        arrays, facts = read_labels(context, f"{layout.file} {context.split}", paths, form)
        count = len(arrays["owners"])
        corners, is_kept = clipped(
            context, arrays["corners"], np.ones(2), np.ones(count, bool), clip,
            lambda box: paths[arrays["owners"][box]],
        )  # fmt: skip
        owners = np.where(is_kept, np.array(files.owners, np.int64)[arrays["owners"]], -1)
        labels = arrays["labels"]
        if names != self.classes:
            labels = numbered_as_given(self.classes, layout.file, names, labels)
        table = BoxTable.of(owners, len(pictures), corners, {"labels": labels})
        faults = {files.owners[at]: fault for at, fault in facts["faults"]}
        options = PictureOptions(color, reduced_decoding, max_pixels)
        super().__init__(context, pictures, table, faults, options)
        self.facts["boxes left out"] = count - len(table.corners)
        self.facts["images without a label file"] = len(pictures) - len(paths)

    def _in_pixels(self, number: int, corners: Array, size: tuple[int, int], data: bytes) -> Array:
        height, width = size
        pixels: Array = corners * (width, height, width, height)
        return pixels


def _names_beside(layout: DataYaml, classes: list[str]) -> list[str]:
    """What the label files' numbers stand for. `classes` may give each another name."""
    with suppress(ConfigError):
        names = layout.classes()
        are_new = set(map(str.lower, names)).isdisjoint(map(str.lower, classes))
        return classes if are_new and len(names) == len(classes) else names
    return classes


def _tell_of_unlabelled(context: Context, files: LabelFiles, is_error: bool) -> None:
    """A few pictures without a label file are usual, unless there are files without a picture."""
    total, missing = len(files.expected), len(files.expected) - len(files.owners)
    first = files.expected[min(set(range(total)) - set(files.owners))]
    nearest = difflib.get_close_matches(first, files.unclaimed[:1000], 1, cutoff=0)
    found = f"{missing:,} of {total:,} images have no label file, such as {first}."
    found += f" The nearest that has no image is {nearest[0]}." if nearest else ""
    fix = "Pass source.unlabelled=background if such images have no objects."
    if is_error or not files.owners:
        raise DataError(f"{found}\nAdd or rename the files. {fix}")
    if nearest or missing > _USUAL_BACKGROUND * total:
        context.doubt(f"{found} They get no boxes.\n{fix}")
