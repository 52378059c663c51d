import numpy as np
import pytest
import torch

from pipelines import ConfigError, DataError, DeferredSound
from tests.helpers import Arrays, column, loader_of, write
from tests.support.loaders import through


def test_trim_strips_only_the_padding_at_one_end():
    source = {"type": "npy", "path": write("a.npy", np.array([[0, 1, 0, 2, 0], [0] * 5, [3] * 5]))}

    def trimmed(**options):
        return column(list(loader_of(source, {"trim": options}, batch_size=1)), "data")

    assert trimmed() == [[0, 1, 0, 2], [], [3] * 5]
    assert trimmed(side="start") == [[1, 0, 2, 0], [], [3] * 5]
    assert trimmed(value=3)[1:] == [[0] * 5, []]
    frames = Arrays(x=[np.array([[1, 0], [0, 0]]), np.array([[0, 1]])], n=[0, 0])
    assert column(list(loader_of(frames, {"trim": {}})), "x") == [[[1, 0]], [[0, 1]]]


def test_pad_rounds_up_fixes_a_length_and_never_cuts():
    rows = [[1, 2, 3], [], [4]]
    batch = through({"pad": {"multiple_of": 4}}, ids=rows, label=[0, 1, 2], text=["a", "b", "c"])
    assert list(batch) == ["ids", "label", "text", "ids_mask"]
    assert batch["ids"].tolist() == [[1, 2, 3, 0], [0] * 4, [4, 0, 0, 0]]
    assert (batch["ids"].dtype, batch["ids_mask"].dtype) == (torch.int64, torch.bool)
    assert through({"pad": {"length": 7}}, ids=rows)["ids_mask"].shape == (3, 7)
    with pytest.raises(DataError, match="length=2"):
        through({"pad": {"length": 2}}, ids=rows)


def test_pad_can_cover_several_axes():
    rows = [np.ones((1, 2), int), np.full((2, 1), 2)]
    with pytest.raises(DataError, match="axes=2"):
        through({"pad": {}}, x=rows)
    batch = through({"pad": {"axes": 2}}, x=rows)
    assert batch["x"].tolist() == [[[1, 1], [0, 0]], [[2, 0], [2, 0]]]
    assert torch.equal(batch["x_mask"], batch["x"] > 0)


@pytest.mark.parametrize("empty", [[], np.empty((0, 0), np.int64)])
def test_an_empty_list_is_padded_like_the_rows_around_it(empty):
    batch = through({"pad": {}}, boxes=[empty, [[1, 2, 3, 4]]])
    assert batch["boxes"].tolist() == [[[0, 0, 0, 0]], [[1, 2, 3, 4]]]
    assert batch["boxes"].dtype == torch.int64
    assert batch["boxes_mask"].tolist() == [[False], [True]]


def test_an_empty_list_of_words_is_not_taken_for_numbers():
    assert through({"pad": {}}, words=[[], ["a"]], x=[[1], []])["words"] == [[], ["a"]]


@pytest.mark.parametrize(
    ("shapes", "advice"),
    [
        ([(8, 9, 3), (9, 8, 3)], "option axes=2"),
        ([(3, 8, 9), (3, 9, 8)], "before to_tensor with axes=2"),
        ([(8, 8, 3), (8, 8, 1)], "the same channels"),
        ([(8, 8, 8), (8, 8, 9)], "option axes=3"),
        ([(8, 8), (8,)], "the same number of axes"),
    ],
)
def test_the_advice_on_shapes_leaves_the_channels_alone(shapes, advice):
    with pytest.raises(DataError, match=advice):
        through({"pad": {}}, x=[np.ones(shape, np.float32) for shape in shapes])


@pytest.mark.parametrize("name", ["pad", "trim", "cast"])
def test_a_row_that_is_no_array_is_named(name):
    options = {"dtype": "int32"} if name == "cast" else {}
    with pytest.raises(DataError, match='Sample 1: "x" is no array of numbers'):
        through({name: options}, x=[[[1, 2]], [[1, 2], [3]]])


@pytest.mark.parametrize("options", [{}, {"length": 5000, "value": -1}, {"multiple_of": 64}])
@pytest.mark.parametrize("channels", [(), (2,)])
def test_long_rows_and_deferred_sound_are_padded_as_short_rows_are(options, channels):
    rows = [np.random.default_rng(0).random((n, *channels), np.float32) for n in (3000, 0, 17)]
    sounds = [DeferredSound(row.shape, lambda a, b, row=row: row[a:b]) for row in rows]
    width = options.get("length", 3008 if options else 3000)
    expected = np.full((3, width, *channels), options.get("value", 0), np.float32)
    for out, row in zip(expected, rows, strict=True):
        out[: len(row)] = row
    for values in (rows, sounds, [rows[0], *sounds[1:]]):
        batch = through({"pad": options}, x=values)
        np.testing.assert_array_equal(batch["x"].numpy(), expected, strict=True)
        assert np.array_equal(batch["x_mask"], np.arange(width) < [[3000], [0], [17]])
        with pytest.raises(DataError, match="length=9"):
            through({"pad": {"length": 9}}, x=values)


@pytest.mark.parametrize("width", [3, 3000])
def test_each_field_may_have_its_own_value_and_the_padding_may_come_first(width):
    rows = [[1] * width, [2]]
    options = {"value": {"labels": -100}, "side": "start"}
    (batch,) = loader_of(Arrays(ids=rows, labels=rows), {"pad": options})
    assert batch["ids"][1].tolist() == [0] * (width - 1) + [2]
    assert batch["labels"].tolist() == [rows[0], [-100] * (width - 1) + [2]]
    assert batch["ids_mask"].tolist() == (batch["ids"] > 0).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"value": {"idz": 1}}, 'no field "idz" is padded. Did you mean "ids"'),
        ({"side": "start", "axes": 2}, "for sequences"),
    ],
)
def test_values_and_sides_that_cannot_be_meant_are_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        list(loader_of(Arrays(ids=[[1]]), {"pad": options}))
