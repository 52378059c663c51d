import datasets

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
