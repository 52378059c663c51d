import datasets
import pytest

from tests.helpers import column, loader_of
from tests.support.streams import hugging_face


def test_hugging_face_streams_give_the_samples_that_they_give_alone():
    whole = hugging_face()
    plain = [whole.map(dict).filter(bool), whole.shuffle(1), whole.select_columns("value")]
    counted = [whole.take(30), whole.skip(30), datasets.interleave_datasets([whole, whole.take(9)])]
    for stream in plain + counted:
        loader = loader_of(stream)
        assert sorted(column(list(loader), "value")) == sorted(each["value"] for each in stream)
        assert ("parts=1 " in loader.state_dict()["order"]) == (stream in counted)


def in_shards():
    import datasets

    return datasets.Dataset.from_dict({"x": list(range(24))}).to_iterable_dataset(4)


BY_PLACE = [
    lambda stream: stream.map(lambda row, at: {"x": at}, with_indices=True),
    lambda stream: stream.filter(lambda row, at: at < 4, with_indices=True),
    lambda stream: stream.map(dict, batched=True, batch_size=8, drop_last_batch=True),
]


@pytest.mark.parametrize("step", BY_PLACE)
def test_a_hugging_face_stream_whose_steps_depend_on_place_is_not_split(step):
    stream = step(in_shards())
    assert column(loader_of(stream), "x") == [row["x"] for row in stream]


def test_a_state_from_when_such_a_stream_was_split_goes_on_in_its_order(capsys):
    split = loader_of(BY_PLACE[0](in_shards()), batch_size=4, stream_parts=4)
    batches = iter(split)
    next(batches)
    loader = loader_of(BY_PLACE[0](in_shards()), batch_size=4)
    loader.load_state_dict(split.state_dict())
    assert loader.state_dict() == split.state_dict()
    assert column(loader, "x") == column(batches, "x")
    assert "stays split" in capsys.readouterr().err
