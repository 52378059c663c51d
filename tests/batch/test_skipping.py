import errno
import json

import numpy as np
import pytest

import pipelines
from pipelines import DataError
from tests.helpers import (
    assert_same_batches,
    cli,
    column,
    loader_of,
    noise,
    succeeded,
    values,
    write,
)
from tests.support.faulty_sources import Spoiled


def skipping(source, transforms=None, **options):
    return loader_of(source, transforms, **{"on_error": "skip", "batch_size": 2, **options})


@pytest.mark.parametrize(("mode", "workers"), [("auto", 0), ("thread", 3), ("process", 2)])
def test_bad_samples_are_left_out_and_each_is_reported_once(mode, workers, capsys):
    loader = skipping(Spoiled(10, [1, 4, 5, 8, 9]), mode=mode, workers=workers)
    assert values(loader) == [[0], [2, 3], [6, 7]]
    assert capsys.readouterr().err.splitlines() == [
        f"Skipped: record {index} is spoiled." for index in (1, 4, 5, 8, 9)
    ]
    assert loader.state_dict()["finished"]


def test_a_state_after_an_empty_batch_resumes_in_the_right_place():
    saver, loader = skipping(Spoiled(8, [2, 3])), skipping(Spoiled(8, [2, 3]))
    batches = iter(saver)
    assert values([next(batches), next(batches)]) == [[0, 1], [4, 5]]
    loader.load_state_dict(saver.state_dict())
    assert values(loader) == [[6, 7]]


@pytest.mark.parametrize("tail", ["even", "pad", "drop"])
def test_ranks_stay_in_step_with_a_readable_repeat(tail):
    places = [{"rank": rank, "world_size": 2, "tail": tail} for rank in range(2)]
    first, second = (list(skipping(Spoiled(8, [0, 1, 7]), sharding=place)) for place in places)
    assert (values(first), values(first, "_valid")) == ([[2], [4, 5]], [[False], [True, True]])
    assert (values(second), values(second, "_valid")) == ([[2, 3], [6]], [[True, True], [True]])


def test_too_many_bad_samples_end_the_pass():
    source = Spoiled(1000, range(0, 1000, 10))
    with pytest.raises(DataError, match=r"(?s)51 of the 502 .*max_bad_share=0\.05.*record 500"):
        list(skipping(source))
    assert len(column(skipping(source, max_bad_share=0.2), "value")) == 900
    with pytest.raises(DataError, match="Every sample"):
        list(skipping(Spoiled(4, range(4))))


def test_the_good_pictures_keep_their_random_crops():
    for number in range(6):
        write(f"{number}.png", noise(9, 9, number))
    options = {"transforms": {"random_crop": {"size": 4}}, "batch_size": 6, "with_index": True}
    (clean,) = skipping({"type": "images", "path": "."}, **options)
    write("1.png", b"not a picture")
    write("4.png", noise(3, 3))
    kept = [{name: value[[0, 2, 3, 5]] for name, value in clean.items()}]
    assert_same_batches(list(skipping({"type": "images", "path": "."}, **options)), kept)


def test_samples_that_only_fail_together_are_not_skipped():
    write("a.npy", np.zeros((1, 2)))
    write("b.npy", np.zeros((1, 3)))
    with pytest.raises(DataError, match="pad"):
        list(skipping({"type": "npy", "path": "."}))


@pytest.mark.parametrize(("cell", "text"), [(b'"a\nb"', "a\nb"), (b'"a" b', '"a" b')])
def test_bad_rows_of_a_table_are_skipped_by_line(cell, text, capsys):
    write("t.tsv", b"id\ttext\n0\tok\nx\tword\n2\n3\t\xff\n4\ta\tb\n5\t" + cell + b"\n")
    loader = skipping({"type": "tsv", "path": "t.tsv", "types": {"id": "int64"}}, batch_size=6)
    (batch,) = loader
    assert (batch["id"].tolist(), batch["text"]) == ([0, 5], ["ok", text])
    reported = capsys.readouterr().err
    assert [f"t.tsv, line {line}" in reported for line in range(2, 8)] == [
        False,
        *[True] * 4,
        False,
    ]


def test_a_malformed_row_never_takes_other_lines_with_it():
    write("t.csv", 'a,b\n1,"open\n2,x\n3,close",extra\n4,y\n')
    assert column(skipping({"type": "csv", "path": "t.csv"}), "a") == ["1", "2", "4"]


def test_the_summary_counts_what_was_skipped():
    write("t.tsv", "id\n1\nx\n3\n")
    arguments = "source=tsv source.path=t.tsv source.types.id=int64 loader.on_error=skip"
    summary = json.loads(succeeded(cli(*arguments.split(), "action.json=true")))
    assert (summary["samples"], summary["skipped"]) == (2, 1)


def failing_at(*bad):
    def transform(sample):
        if sample["value"] in bad:
            raise ValueError("bad")
        return sample

    return [transform]


@pytest.mark.parametrize("timing", [False, True])
def test_a_stand_in_comes_from_the_same_split(timing):
    config = {
        "source": {"type": "synthetic", "size": 20},
        "subset": {"splits": {"a": 0.5, "b": 0.5}},
    }
    for split in "ab":
        own = column(pipelines.build(config, f"split={split}"), "value")
        options = {"batch_size": 1, "on_error": "skip", "workers": 0, "timing": timing}
        ranked = {"split": split, "loader": options, "sharding": {"rank": 0, "world_size": 2}}
        first, *_ = pipelines.build(config | ranked, transforms=failing_at(own[0]))
        assert (first["value"].item(), first["_valid"].item()) == (own[1], False)


def test_a_padded_stream_on_one_rank_needs_no_stand_in():
    config = {
        "loader": {"batch_size": 1, "on_error": "skip", "workers": 0},
        "sharding": {"tail": "pad"},
    }
    stream = ({"value": n} for n in range(9))
    loader = pipelines.build(config, source=stream, transforms=failing_at(5))
    assert column(loader, "value") == [0, 1, 2, 3, 4, 6, 7, 8]
    assert (loader.stats()["skipped"], loader.stats()["padding"]) == (1, 0)


def test_running_out_of_descriptors_makes_no_sample_bad():
    def opening(sample):
        raise OSError(errno.EMFILE, "Too many open files")

    config = {"source": {"type": "synthetic"}, "loader": {"on_error": "skip", "workers": 0}}
    with pytest.raises(DataError, match=r"^Sample 0: .*Too many open files"):
        list(pipelines.build(config, transforms=[opening]))
