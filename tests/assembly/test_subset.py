import random
from collections import Counter
from functools import partial

import numpy as np
import pytest

import pipelines
from pipelines import ConfigError
from tests.helpers import Arrays, column, noise, write
from tests.support.streams import counting, hugging_face, self_shuffling


def test_the_splits_of_a_stream_do_not_depend_on_its_order():
    def augmented():
        return ({**sample, "noise": random.random()} for sample in self_shuffling())

    def of(stream, split, seed, **subset):
        subset["splits"] = {"train": 0.7, "val": 0.3}
        config = {"split": split, "seed": seed, "subset": subset, "loader": {"workers": 0}}
        loader = pipelines.build(config, source=stream)
        return {frozenset(column(list(loader), "value")) for _ in range(3)}

    for stream, key in (
        (self_shuffling, None),
        (hugging_face().shuffle(1), None),
        (augmented, "value"),
    ):
        (train,), (val,) = of(stream, "train", 0, key=key), of(stream, "val", 1, key=key)
        assert sorted([*train, *val]) == list(range(100))


def test_a_stream_can_be_split_and_limited():
    def of(split, **subset):
        config = {"split": split, "subset": subset, "loader": {"workers": 0}}
        return column(list(pipelines.build(config, source=partial(counting, 2000))), "value")

    splits = {"train": 0.9, "val": 0.1}
    train, val = of("train", splits=splits), of("val", splits=splits)
    assert sorted(train + val) == list(range(2000))
    assert 160 < len(val) < 240
    assert of("val", splits=splits, limit=5) == val[:5]


SPLITS = {"train": 0.8, "val": 0.15, "test": 0.05}


def subset_of(source, split="train", seed=0, loader=None, sharding=None, **subset):
    loader = {"workers": 0, "progress": False, "with_index": True, **(loader or {})}
    config = {
        "split": split,
        "seed": seed,
        "subset": subset,
        "loader": loader,
        "sharding": sharding,
    }
    if isinstance(source, dict):
        return pipelines.build({**config, "source": source})
    return pipelines.build(config, source=source)


def members(*arguments, **options):
    return column(list(subset_of(*arguments, **options)), "_index")


def synthetic(size):
    return {"type": "synthetic", "size": size}


@pytest.mark.parametrize("size", [20, 1001, 5000])
def test_splits_partition_the_source_and_keep_its_order(size):
    parts = {name: members(synthetic(size), name, splits=SPLITS) for name in SPLITS}
    assert sorted(index for part in parts.values() for index in part) == list(range(size))
    for name, part in parts.items():
        assert part == sorted(part)
        assert abs(len(part) - SPLITS[name] * size) <= 1


def test_only_the_subsets_own_seed_moves_samples():
    def val(**options):
        return sorted(members(synthetic(500), "val", **{"splits": SPLITS, **options}))

    assert val() == val(seed=9, loader={"shuffle": True})
    assert val() == val(splits=dict(reversed(SPLITS.items())))
    other = {"source": synthetic(500), "split": "val", "subset": {"splits": SPLITS, "seed": 1}}
    assert column(list(pipelines.build(other)), "value") != val()
    assert val() != list(range(425, 500))


def test_huge_sources_are_split_exactly_and_at_once():
    size = 10**11 + 7
    loaders = [subset_of(synthetic(size), name, splits=SPLITS) for name in SPLITS]
    assert sum(loader.num_samples for loader in loaders) == size
    assert loaders[1].num_samples / size == pytest.approx(0.15, abs=1e-6)
    for loader in loaders:
        loader.seek(0, len(loader) - 1)
    assert max(column([next(iter(loader)) for loader in loaders], "value")) == size - 1


LABELS = ["a"] * 400 + ["b"] * 80 + ["c"] * 20


def test_stratified_splits_keep_each_class_share(cache):
    table = {"type": "tsv", "path": write("t.tsv", "\n".join(["label", *LABELS]))}
    parts = {name: members(table, name, splits=SPLITS, stratify="label") for name in SPLITS}
    assert sorted(index for part in parts.values() for index in part) == list(range(500))
    assert Counter(LABELS[index] for index in parts["val"]) == {"a": 60, "b": 12, "c": 3}
    assert members(Arrays(label=LABELS), "val", splits=SPLITS, stratify="label") == parts["val"]
    limited = members(table, stratify="label", limit=25)
    assert Counter(LABELS[index] for index in limited) == {"a": 20, "b": 4, "c": 1}
    assert len(list(cache.glob("index/survey-*[!k]"))) == 1


def test_changed_labels_are_read_again(cache):
    for labels in (LABELS, LABELS[::-1]):
        table = {"type": "tsv", "path": write("t.tsv", "\n".join(["label", *labels]))}
        test = members(table, "test", splits=SPLITS, stratify="label")
        assert Counter(labels[index] for index in test) == {"a": 20, "b": 4, "c": 1}


def test_classes_of_one_sample_go_to_all_splits():
    val = members(Arrays(label=list(range(1000))), "val", splits=SPLITS, stratify="label")
    assert abs(len(val) - 150) <= 3


def test_splits_are_cut_from_the_training_files():
    for name in range(10):
        write(f"pets/train/{'cat' if name < 5 else 'dog'}/{name}.png", noise(4, 4))
    write("pets/val/cat/other.png", noise(9, 9))
    source, splits = {"type": "images", "path": "pets"}, {"train": 0.6, "val": 0.4}
    (batch,) = subset_of(source, "val", splits=splits, stratify="label")
    assert batch["label"].tolist() == [0, 0, 1, 1]
    arguments = "dataset=en_hi", "subset.splits={train:0.9,val:0.1}"
    train, val = (pipelines.load(*arguments, f"split={split}") for split in ("train", "val"))
    assert train.num_samples + val.num_samples == len(pipelines.load("dataset=en_hi").source)


def test_limit_takes_the_first_samples():
    assert sorted(members(synthetic(99), limit=10, loader={"shuffle": True})) == list(range(10))
    assert len(members(synthetic(5), limit=10)) == 5
    whole = members(synthetic(99), "val", splits=SPLITS)
    assert members(synthetic(99), "val", splits=SPLITS, limit=3) == whole[:3]


def test_whole_files_of_a_subset_go_to_the_ranks():
    for number in range(4):
        write(f"rows/{number}.npy", np.zeros((25, 1)))
    source = {"type": "npy", "path": "rows"}
    shardings = ({"type": "files", "rank": rank, "world_size": 2} for rank in range(2))
    first, second = (members(source, splits=SPLITS, sharding=each) for each in shardings)
    assert sorted(first + second) == members(source, splits=SPLITS)
    assert not {index // 25 for index in first} & {index // 25 for index in second}


def test_a_state_of_another_subset_is_refused():
    halves = {"train": 0.5, "val": 0.5}
    state = subset_of(synthetic(100), splits=halves).state_dict()
    subset_of(synthetic(100), splits=halves).load_state_dict(state)
    with pytest.raises(ConfigError, match="subset"):
        subset_of(synthetic(100), "val", splits=halves).load_state_dict(state)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"splits": {"train": 0.9, "val": 0.2}}, "adds up to 1.1"),
        ({"splits": {"training": 1}}, 'Did you mean "training"'),
        ({"splits": {"train": 0.01}}, "gets none of the 10"),
        ({"splits": SPLITS, "stratify": "label"}, 'no field "label"'),
        ({"limt": 3}, 'Did you mean "limit"'),
    ],
)
def test_bad_subsets_are_explained(options, message):
    with pytest.raises(ConfigError, match=message):
        subset_of(synthetic(10), **options)
