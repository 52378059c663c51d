"""Pictures on which each box is filled with its label, so that the pixels show where it belongs."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from tests.helpers import write
from tests.support.decoding import decoded, manifest

HEIGHT, WIDTH = 40, 60
BOXES = [[4, 4, 16, 12], [24, 16, 40, 28], [48, 30, 58, 38]]
LABELS = [1, 2, 3]


def painted(boxes=BOXES, labels=LABELS):
    classes = np.zeros((HEIGHT, WIDTH), np.uint8)
    for (left, top, right, bottom), label in zip(boxes, labels, strict=True):
        classes[top:bottom, left:right] = label
    return classes


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def scenes(folder, transforms=None, counts=(3, 3, 3, 3), decode=(), **options):
    """A loader of `image`, `boxes`, `labels` and the mask `seg`, with so many boxes in each."""
    rows = []
    for count in counts:
        file = folder / f"{count}.png"
        if not file.exists():
            save(file, painted(BOXES[:count], LABELS[:count]))
        rows.append({"image": file.name, "boxes": BOXES[:count], "labels": LABELS[:count]})
    table = folder / f"scenes{''.join(map(str, counts))}.jsonl"
    source = {"type": "jsonl", "path": str(table)} if table.exists() else manifest(table, rows)
    entries = {"seg": {"type": "mask", "from": "image"}, "image": {}, "boxes": {}, **dict(decode)}
    return decoded(source, entries, transforms, **{"batch_size": len(counts), **options})


def assert_boxes_lie_on_their_objects(batch, mask="seg", within=0.0):
    for classes, boxes, labels in zip(batch[mask], batch["boxes"], batch["labels"], strict=True):
        classes = np.asarray(classes)
        assert set(np.unique(classes)) - {0} <= set(labels.tolist())
        for box, label in zip(boxes.tolist(), labels.tolist(), strict=True):
            rows, columns = np.nonzero(classes == label)
            if not len(rows):
                assert 0 < min(box[2] - box[0], box[3] - box[1]) <= within
                continue
            seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            np.testing.assert_allclose(box, seen, atol=within)


CATEGORIES = [{"id": 7, "name": "owl"}, {"id": 1, "name": "cat"}, {"id": 3, "name": "dog"}]


def annotation(image_id, category_id, bbox, **more):
    return {"image_id": image_id, "category_id": category_id, "bbox": bbox, "iscrowd": 0, **more}


def write_coco(file, folder, annotations, ids=(9, 4, 30), categories=CATEGORIES, **stated):
    images = [
        {"id": id, "file_name": f"{id:012}.jpg", "height": HEIGHT, "width": WIDTH, **stated}
        for id in ids
    ]
    for image in images:
        save(Path(folder, image["file_name"]), painted() * 80)
    numbered = [{"id": at + 1, **each} for at, each in enumerate(annotations)]
    content = {"info": {}, "images": images, "annotations": numbered, "categories": categories}
    return write(file, json.dumps(content))


def write_yolo(top, labels, images="images/train"):
    """`labels` has the text of each picture's file, or None where it has none."""
    for name, text in labels.items():
        save(Path(top, images, f"{name}.jpg"), painted() * 80)
        if text is not None:
            write(Path(top, images.replace("images", "labels"), f"{name}.txt"), text)


def listed(batches, field):
    return [each.tolist() for batch in batches for each in batch[field]]
