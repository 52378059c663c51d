"""Pictures on which each box is filled with its label, so that the pixels show where it belongs."""

import numpy as np
from PIL import Image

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
