import pytest
import simplejpeg

from pipelines import ConfigError, DataError
from tests.helpers import cli, column, loader_of, noise, succeeded, write
from tests.support.detection import assert_boxes_lie_on_their_objects, scenes
from tests.support.loaders import images, through
from tests.support.pictures import coordinates

SHAPES = [(40, 41), (90, 40), (33, 70), (20, 19), (30, 50)]
BUCKETS = {"aspect_buckets": {"sizes": [[16, 16], [24, 12], [12, 24]]}}


def photos():
    for number in range(20):
        write(f"d/{number}.jpg", noise(*SHAPES[number % 5]))
    return images("d")


def test_each_batch_has_the_size_of_its_bucket_and_planning_decodes_nothing(monkeypatch, cache):
    with monkeypatch.context() as patch:
        patch.delattr(simplejpeg, "decode_jpeg")
        chain = BUCKETS | {"cache": {}, "random_flip": {}, "to_tensor": {}}
        loader = loader_of(photos(), chain, group_by="bucket", batch_size=3, with_index=True)
    batches = list(loader)
    assert sorted(column(batches, "_index")) == list(range(20))
    found = {(n % 5, *each["image"].shape[2:]) for each in batches for n in each["_index"].tolist()}
    assert found == {(0, 16, 16), (1, 24, 12), (2, 12, 24), (3, 16, 16), (4, 12, 24)}


def test_sizes_are_made_from_one():
    chain = {"aspect_buckets": {"size": 512}}
    shapes = [(100, width) for width in range(30, 330, 4)]
    found = {through(chain, image=[noise(*each)])["image"].shape[1:3] for each in shapes}
    assert found == {(640, 384), (576, 448), (512, 512), (448, 576), (384, 640)}


def test_nothing_is_stretched_and_the_crop_may_be_random():
    options = {"sizes": [[20, 20]]}
    (centred,) = through({"aspect_buckets": options}, image=[coordinates(20, 26)])["image"]
    assert centred.tolist() == coordinates(20, 26)[:, 3:23].tolist()
    batch = through(
        {"aspect_buckets": options | {"random": True}}, image=[coordinates(20, 26)] * 99
    )
    assert batch["image"][:, 0, 0, 1].unique().tolist() == list(range(7))


def test_boxes_follow(tmp_path):
    (batch,) = scenes(tmp_path, {"aspect_buckets": {"sizes": [[80, 90]]}})
    assert_boxes_lie_on_their_objects(batch)


def test_without_group_by_the_error_names_it():
    with pytest.raises(DataError, match=r"loader\.group_by=bucket"):
        list(loader_of(photos(), BUCKETS))
    with pytest.raises(ConfigError, match="sizes or size is required"):
        loader_of(photos(), {"aspect_buckets": {}})


def test_check_accepts_the_shapes():
    photos()
    options = "transforms.aspect_buckets={size:32,step:8}", "loader.group_by=bucket"
    succeeded(cli("source=images", "source.path=d", *options, "action=check"))
