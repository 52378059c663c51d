import numpy as np
import pytest
from PIL import Image

from tests.helpers import Arrays, loader_of, noise
from tests.support.decoding import decoded
from tests.support.detection import scenes

CHAIN = {"scale": {"size": 20}, "random_flip": {}}


def notices(capsys, chain=CHAIN, **fields):
    columns = {name: [value] * 3 for name, value in fields.items()}
    list(loader_of(Arrays(image=[noise(9, 9)] * 3, **columns), chain, batch_size=1))
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"boxes": [[1, 1, 1, 1]]}, "boxes"),
        ({"gt_bboxes": np.empty((0, 4))}, "gt_bboxes"),
        ({"bbox": "[1, 2, 3, 4]"}, "bbox"),
        ({"regions": [[1, 2, 5, 6], [0, 0, 3, 3]]}, "regions"),
        ({"objects": [{"name": "dog", "bbox": [1, 2, 3, 4]}]}, "objects.bbox"),
        ({"xmin": 1, "ymin": 2, "xmax": 3, "ymax": 4}, "xmin"),
    ],
)
def test_undeclared_boxes_are_told_of_once(capsys, fields, path):
    assert notices(capsys, **fields).count(f'"{path}" looks like boxes') == 1


@pytest.mark.parametrize(
    "chain",
    [
        {"rand_augment": {}},
        {"views": {"a": {"transforms": CHAIN}}},
        {"flip": {"_target_": "torchvision.transforms.v2.RandomHorizontalFlip"}},
    ],
)
def test_whatever_moves_pixels_tells(capsys, chain):
    assert "looks like boxes" in notices(capsys, chain, boxes=[[1, 1, 2, 2]])


def test_nothing_else_is_told_of(capsys, tmp_path):
    assert not notices(capsys, boxer="Ali", box="brown", pose=[0.1, 0.2, 0.3, 0.4], eye=np.eye(4))
    assert not notices(capsys, {"gaussian_blur": {}, "to_tensor": {}}, boxes=[[1, 1, 2, 2]])
    list(scenes(tmp_path, CHAIN))
    assert not capsys.readouterr().err


def test_an_undeclared_mask_is_told_of_and_the_advice_works(capsys):
    classes = np.eye(9, dtype=np.uint8) * 7
    samples = [(Image.fromarray(noise(9, 9)), Image.fromarray(classes))]
    chain = {"scale": {"size": 18}, "random_flip": {"p": 1}, "to_tensor": {}}
    list(loader_of(samples, chain))
    assert 'decode: {"1": {type: mask}}' in capsys.readouterr().err
    ((_, masks),) = decoded(samples, {"1": {"type": "mask"}}, chain)
    assert masks[0].tolist() == np.fliplr(classes.repeat(2, 0).repeat(2, 1)).tolist()
    assert not capsys.readouterr().err
