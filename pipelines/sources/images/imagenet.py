"""The files in which ImageNet and Tiny ImageNet keep the classes of their validation pictures."""

import os

from pipelines.core.errors import ConfigError, DataError
from pipelines.storage.store import Store

KAGGLE_PICTURES = os.path.join("ILSVRC", "Data", "CLS-LOC")
GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"
SYNSET_LIST = "imagenet_2012_validation_synset_labels.txt"
TINY_ANNOTATIONS = "val_annotations.txt"
BOXES_COLUMN = "PredictionString"

VALIDATION_LABELS = (
    TINY_ANNOTATIONS,
    "LOC_val_solution.csv",
    SYNSET_LIST,
    os.path.join("ILSVRC2012_devkit_t12", "data", GROUND_TRUTH),
    os.path.join("devkit", "data", GROUND_TRUTH),
    GROUND_TRUTH,
)


def kaggle_pictures(store: Store, folder: str) -> str | None:
    """The folder that holds the splits of Kaggle's download, from any of the three above it."""
    parts = KAGGLE_PICTURES.split(os.sep)
    paths = (os.path.join(folder, *parts[at:]) for at in range(len(parts)))
    return next((p for p in paths if p.endswith(KAGGLE_PICTURES) and store.kind(p)), None)


def classes_of_boxes(cell: str) -> str:
    """Kaggle writes a class and four corners for each box. The answer has a class on each line."""
    words = cell.split()
    is_boxes = len(words) % 5 == 0 and all(map(str.isdigit, words[1::5]))
    return "\n".join(dict.fromkeys(words[::5])) if is_boxes else cell


def rows_in_order(store: Store, path: str, lines: list[str]) -> list[list[str]] | None:
    """Names and classes, if this is a list with a line for each validation picture in turn."""
    name = os.path.basename(path)
    if name not in (GROUND_TRUTH, SYNSET_LIST) or any(len(line.split()) > 1 for line in lines):
        return None
    if name == GROUND_TRUTH and all(map(str.isdigit, lines)):
        synsets = _synsets(store, path)
        lines = [synsets.get(line, line) for line in lines]
    return [[f"ILSVRC2012_val_{number:08}", line] for number, line in enumerate(lines, 1)]


def _synsets(store: Store, ground_truth: str) -> dict[str, str]:
    """The devkit's numbers follow another order than the folders' names."""
    path = os.path.join(os.path.dirname(ground_truth), "meta.mat")
    cause = f"{ground_truth} numbers the classes in the devkit's own order, which meta.mat holds."
    if not store.kind(path):
        raise DataError(f"{cause}\nPut the devkit's meta.mat beside it.")
    try:
        from scipy.io import loadmat  # type: ignore[import-untyped]
    except ImportError:
        raise ConfigError(f"{cause}\nInstall scipy to read it: pip install scipy.") from None
    with store.open(path) as file:
        try:
            synsets = loadmat(file, squeeze_me=True)["synsets"]
            return {str(int(each["ILSVRC2012_ID"])): str(each["WNID"]) for each in synsets}
        except Exception as error:  # scipy's reader raises many kinds
            raise DataError(f"{path} cannot be read: {error}.\nUnpack the devkit again.") from None
