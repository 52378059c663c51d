import h5py
import numpy as np
import pytest

from pipelines import ConfigError
from tests.helpers import column, loader_of, write
from tests.support.decoding import decoded

SHARES = {"train": 0.6, "val": 0.4}


def series(kind, *sizes, shape=(2,), order="C", **options):
    """Each row holds its number among those of all files."""
    for number, rows in enumerate(np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])):
        fields = {"t": rows, "x": np.multiply.outer(rows, np.ones(shape)).copy(order)}
        fields["who"] = rows // 10
        if kind == "hdf5":
            with h5py.File(write(f"hdf5/{number}.h5", b""), "w") as file:
                file.update(fields)
        else:
            np.savez(write(f"npy/{number}.npz", b""), **fields)
    return {"type": kind, "path": kind, **options}


def starts(source, split="train", **subset):
    return [window[0] for window in column(decoded(source, None, None, split, subset), "t")]


@pytest.mark.parametrize(("kind", "order"), [("npy", "C"), ("npy", "F"), ("hdf5", "C")])
def test_windows_stay_within_their_files(kind, order, capsys):
    source = series(kind, 8, 2, 0, 5, shape=(2, 3), order=order, window=3, stride=2)
    (batch,) = loader_of(source, shuffle=True)
    assert sorted(batch["t"].tolist()) == [[at, at + 1, at + 2] for at in (0, 2, 4, 10, 12)]
    assert batch["x"].shape == (5, 3, 2, 3)
    assert (batch["x"] == batch["t"][..., None, None]).all()
    told = capsys.readouterr().err
    assert "leaves out 1 file with fewer rows" in told
    assert "No window covers 1 row " in told


@pytest.mark.parametrize("kind", ["npy", "hdf5"])
def test_the_stride_is_the_window_unless_given_and_states_know_both(kind, capsys):
    loader = loader_of(source := series(kind, 12, window=4))
    assert column(loader, "t") == np.arange(12).reshape(3, 4).tolist()
    assert capsys.readouterr().err == ""
    assert loader.source.locate(1).endswith("rows 4 to 7")
    with pytest.raises(ConfigError, match="other data"):
        loader_of(source | {"window": 3, "stride": 4}).load_state_dict(loader.state_dict())


@pytest.mark.parametrize("stride", [1, 2, 3, 7])
def test_no_window_reaches_across_the_edge_of_a_sequential_split(stride):
    source = series("npy", 9, 2, 19, window=4, stride=stride)
    every, subset = starts(source), {"splits": SHARES, "order": "sequential"}
    assert starts(source, "train", **subset) == [at for at in every if at + 4 <= 18]
    assert starts(source, "val", **subset) == [at for at in every if at >= 18]


def test_random_splits_of_overlapping_windows_are_doubted(capsys):
    def is_doubted(stride, **subset):
        starts(series("hdf5", 40, window=4, stride=stride), splits=SHARES, **subset)
        return "The windows overlap" in capsys.readouterr().err

    assert is_doubted(2)
    assert not is_doubted(4)
    assert not any(is_doubted(2, order=order) for order in ("random", "sequential"))


@pytest.mark.parametrize("kind", ["npy", "hdf5"])
def test_groups_and_filters_see_whole_windows(kind):
    source = series(kind, 50, window=4, stride=1)
    train, val = (starts(source, name, splits=SHARES, group="who") for name in SHARES)
    assert sorted(train + val) == [at for at in range(47) if at % 10 < 7]
    assert not {at // 10 for at in train} & {at // 10 for at in val}
    assert starts(source, where="t[0] > 44 or 1 in t") == [0, 1, 45, 46]


def test_windows_of_text_are_lists():
    with h5py.File("a.h5", "w") as file:
        file["data"] = list("abcd")
    write("a.npy", np.array(list("abcd")))
    for source in ({"type": "hdf5", "path": "a.h5"}, {"type": "npy", "path": "a.npy"}):
        assert column(loader_of(source | {"window": 2}), "data") == [["a", "b"], ["c", "d"]]


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("npy", {"window": 6}, "the longest file, .* has 5 rows"),
        ("npy", {"window": 2, "unit": "file"}, "Keep one of them"),
        ("hdf5", {"stride": 2}, "source.window is not"),
        ("hdf5", {"window": 2, "stride": 0}, "at least 1"),
    ],
)
def test_impossible_windows_are_refused(kind, options, message):
    with pytest.raises(ConfigError, match=message):
        loader_of(series(kind, 3, 5, **options))


def test_a_split_without_a_whole_window_is_refused():
    with pytest.raises(ConfigError, match="no whole window"):
        starts(series("npy", 10, window=5, stride=1), "val", splits=SHARES, order="sequential")
