import pytest
import torch

from pipelines import ConfigError, DataError
from tests.helpers import write
from tests.support.decoding import decoded, manifest
from tests.support.detection import listed, painted


def boxes(*values, **options):
    write("a.png", painted())
    source = manifest("a.jsonl", [{"image": "a.png", "boxes": value} for value in values])
    return list(decoded(source, {"image": {}, "boxes": options}))


@pytest.mark.parametrize(
    ("value", "options"),
    [
        ([[15, 10, 45, 20]], {}),
        ([15, 10, 30, 10], {"format": "xywh"}),
        ("[[30, 15, 30, 10]]", {"format": "cxcywh"}),
        ([[0.5, 0.375, 0.5, 0.25]], {"format": "cxcywh", "relative": True}),
    ],
)
def test_every_format_gives_corners_in_pixels(value, options):
    assert listed(boxes(value, [], "", **options), "boxes") == [[[15, 10, 45, 20]], [], []]


@pytest.mark.parametrize(
    ("value", "options", "cause"),
    [
        ([[1, 1, 5, 5], [40, 10, 8, 20]], {}, r"box 1 is \[40, 10, 8, 20\], which as xyxy"),
        ([[0.1, 0.1, 0.5, 0.5]], {}, "within one pixel"),
        ([[1, 1, 30, 30]], {"relative": True}, "no shares"),
        ([[1, 1, None, 5]], {}, "no place"),
        ([[1, 1, 5, 5, 2]], {}, "four numbers each"),
        ([{"bbox": [1, 1, 5, 5]}], {}, "from: objects.bbox"),
        ("1 1 5 5", {}, "no JSON"),
        (None, {}, "null"),
    ],
)
def test_boxes_that_cannot_be_are_named(value, options, cause):
    with pytest.raises(DataError, match=f"(?s)a.jsonl, line 2: .*{cause}"):
        boxes([], value, **options)


def test_relative_boxes_need_their_picture():
    with pytest.raises(ConfigError, match=r'decode\.boxes\.image: .*no field "photo"'):
        boxes([], relative=True, image="photo")


@pytest.mark.parametrize("batch_size", [1, 2, 4])
@pytest.mark.parametrize("cache", [{}, {"cache": {}}])
def test_records_give_lists_of_tensors_in_every_batch(batch_size, cache):
    one = [{"bbox": [1, 1, 5, 5], "name": "dog", "area": 16}]
    source = manifest("a.jsonl", [{"objects": each} for each in ([], one, one, one, [], [])])
    decode = {
        "boxes": {"from": "objects.bbox"},
        "labels": {"type": "value", "from": "objects.name"},
        "area": {"type": "per_box", "from": "objects.area", "dtype": "float32"},
    }
    steps = {**cache, "remap": {"fields": "labels", "values": ["cat", "dog"]}}
    batches = list(decoded(source, decode, steps, batch_size=batch_size))
    assert listed(batches, "labels") == [[], [1], [1], [1], [], []]
    kinds = {"boxes": torch.float32, "labels": torch.int64, "area": torch.float32}
    for batch in batches:
        for field, kind in kinds.items():
            assert type(batch[field]) is list
            assert {each.dtype for each in batch[field]} == {kind}


def test_cells_of_a_table():
    path = write("a.csv", 'n,boxes,labels\n1,"[[1, 1, 5, 5]]",[3]\n2,,\n')
    batches = list(
        decoded({"type": "csv", "path": path}, {"boxes": {}, "labels": {"type": "per_box"}})
    )
    assert listed(batches, "boxes") == [[[1, 1, 5, 5]], []]
    assert listed(batches, "labels") == [[3], []]
