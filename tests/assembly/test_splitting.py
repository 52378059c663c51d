from collections import Counter

import pytest

import pipelines
from pipelines import ConfigError, DataError
from tests.helpers import Arrays, column, write
from tests.support.decoding import decoded, manifest
from tests.support.streams import counting

SHARES = {"val": 0.2, "test": 0.1, "train": 0.7}
ROWS = [{"n": n, "who": n * n % 101, "label": int(n * n % 101 % 5 == 0)} for n in range(400)]


def people(rows=ROWS):
    return Arrays(**{name: [row[name] for row in rows] for name in rows[0]})


def splits(source, field="n", shares=SHARES, on_error="raise", **subset):
    subset["splits"] = shares
    return {
        name: column(decoded(source, None, None, name, subset, on_error=on_error), field)
        for name in shares
    }


@pytest.mark.parametrize(
    "cut", [{}, {"stratify": "label"}, {"group": "who"}, {"order": "sequential"}]
)
def test_no_filter_moves_a_sample_to_another_split(cut):
    whole = splits(people(), **cut)
    assert sorted(n for each in whole.values() for n in each) == list(range(400))
    narrowing = {"where": "n % 3 > 0", "rows": list(range(0, 400, 2))}
    limited = splits(people(), limit=10, **narrowing, **cut)
    for name, kept in splits(people(), **narrowing, **cut).items():
        assert kept == [n for n in whole[name] if n % 3 and not n % 2]
        assert len(set(limited[name]) & set(kept)) == min(10, len(kept))


@pytest.mark.parametrize("kind", ["plain", "stratified", "mix", "stream"])
def test_a_group_stays_in_one_split(kind):
    halves = {name: manifest(f"{name}.jsonl", ROWS[at::2]) for at, name in enumerate("ab")}
    source = {"mix": {"type": "mix", "sources": halves}, "stream": lambda: iter(ROWS)}.get(kind)
    stratify = "label" if kind == "stratified" else None
    found = splits(source or people(), group="who", stratify=stratify)
    assert sorted(n for each in found.values() for n in each) == list(range(400))
    assert sum(len({ROWS[n]["who"] for n in each}) for each in found.values()) == 51
    totals = Counter(row["label"] for row in ROWS)
    for name, each in found.items():
        assert kind == "stream" or abs(len(each) - 400 * SHARES[name]) <= 16
        for label, count in Counter(ROWS[n]["label"] for n in each).items() if stratify else ():
            assert abs(count - totals[label] * SHARES[name]) <= 8


def test_every_split_gets_a_group_if_there_are_enough():
    for seed in range(4):
        found = splits(Arrays(n=[0, 1, 2] * 9), group="n", seed=seed)
        assert list(map(len, found.values())) == [9, 9, 9]
    with pytest.raises(ConfigError, match='Each value of "n" goes to one split'):
        splits(Arrays(n=[0, 1] * 9), group="n")


@pytest.mark.parametrize("option", ["group", "stratify"])
def test_a_null_is_an_error_unless_it_is_filtered_or_skipped(option):
    source = people([row | {"label": None if row["n"] == 5 else row["who"]} for row in ROWS])
    with pytest.raises(DataError, match="Sample 5: "):
        splits(source, **{option: "label"})
    filtered = splits(source, where="label != null", **{option: "label"})
    assert sum(map(len, filtered.values())) == 399
    if option == "group":
        assert splits(source, on_error="skip", group="label") == filtered


def test_sequential_splits_run_from_training_to_test_or_as_written():
    source = Arrays(n=list(range(10)), who=list("aaabbbbbcd"))
    assert splits(source, order="sequential") == {"train": [*range(7)], "val": [7, 8], "test": [9]}
    by_name = splits(source, shares={"past": 0.8, "future": 0.1}, order="sequential")
    assert by_name == {"past": [*range(8)], "future": [8]}
    grouped = splits(source, order="sequential", group="who")
    assert grouped == {"train": [*range(8)], "val": [8], "test": [9]}


def test_what_sequential_splits_cannot_do_is_refused():
    for source, options, message in [
        (people(), {"group": "who"}, "also in an earlier split"),
        (people(), {"stratify": "label"}, "whatever classes"),
        (counting, {}, "needs a source with a length"),
    ]:
        with pytest.raises(ConfigError, match=message):
            splits(source, order="sequential", **options)


@pytest.mark.parametrize(
    "change",
    [
        {"subset": {"group": "n"}},
        {"subset": {"group": None}},
        {"subset": {"order": "sequential"}},
        {"source": {"stride": 3}},
    ],
)
def test_eval_may_filter_but_not_cut_anew(change):
    config = {"source": {"type": "npy"}, "subset": {"splits": SHARES, "group": "who"}}
    with pytest.raises(ConfigError, match="would cut the splits anew"):
        pipelines.build(config | {"eval": change})
    config = {
        "subset": config["subset"],
        "eval": {"subset": {"where": "n < 99", "order": "random"}},
    }
    loader = pipelines.build(config, "split=val", "loader.workers=0", source=people())
    assert column(loader, "n") == [n for n in splits(people(), group="who")["val"] if n < 99]


def test_the_files_to_decode_are_those_of_training_too():
    write("train/a.txt", "hello")
    source = manifest("a.jsonl", [{"text": "a.txt"}] * 10)
    loader = decoded(source, {"text": {"root": "${split}"}}, None, "val", {"splits": SHARES})
    assert column(loader, "text") == ["hello"] * 2
