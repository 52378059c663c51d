"""Token budgets, packing, mixing and balancing."""

import json
import random
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import Arrays, assert_same_batches, column, loader_of, noise, write

import pipelines
from pipelines import ConfigError, DataError


def sequences(lengths):
    """Each token names its sample and its place there."""
    rows = [1000 * (number + 1) + np.arange(length) for number, length in enumerate(lengths)]
    return Arrays(ids=rows, label=[min(2, number % 7) for number in range(len(rows))])


def synthetic(*sizes):
    return {
        name: {"type": "synthetic", "size": size}
        for name, size in zip("abcdefg", sizes, strict=False)
    }


def mix(*sizes, **options):
    return {"type": "mix", "sources": synthetic(*sizes), **options}


def drawn(batches):
    return list(zip(column(batches, "_source"), column(batches, "_index"), strict=True))


def real_units(batch):
    """What must come exactly once: tokens, or else samples."""
    valid = batch.get("_valid", slice(None))
    if "ids" not in batch:
        return list(
            zip(batch["_source"][valid].tolist(), batch["_index"][valid].tolist(), strict=True)
        )
    ids = batch["ids"][valid]
    return ids[ids > 0].tolist()


def random_case(kind, rng):
    lengths = [rng.randint(1, rng.choice([5, 40])) for _ in range(rng.randint(1, 90))]
    source, pad = sequences(lengths), {"pad": {"fields": "ids"}}
    if "mix" in kind:
        parts = {"a": source, "b": sequences([3, 9])}
        source = {"type": "mix", "sources": parts, "weights": {"a": 2, "b": 1}}
    return {
        "budget": (source, pad, {"max_tokens": rng.choice([40, 64, 300])}),
        "pack": (source, None, {"pack": rng.choice([16, 50]), "batch_size": rng.randint(1, 4)}),
        "balance": (source, pad, {"balance": "label", "batch_size": rng.randint(1, 6)}),
        "mix": (source, pad, {"batch_size": rng.randint(1, 6)}),
        "mix budget": (source, pad, {"max_tokens": 64}),
        "mix pack": (source, None, {"pack": 32, "batch_size": 2}),
    }[kind]


KINDS = ["budget", "pack", "balance", "mix", "mix budget", "mix pack"]


def on_ranks(case, world, tail, epoch=1, **more):
    source, transforms, options = case
    loaders = [
        loader_of(
            source,
            transforms,
            {"rank": r, "world_size": world, "tail": tail},
            shuffle=True,
            **options | more,
        )
        for r in range(world)
    ]
    for loader in loaders:
        loader.set_epoch(epoch)
    return loaders


def tokens_of(*ranks):
    return Counter(unit for batches in ranks for batch in batches for unit in real_units(batch))


@pytest.mark.parametrize("tail", ["even", "pad", "drop", "uneven"])
@pytest.mark.parametrize("kind", KINDS)
def test_any_ranks_get_the_epoch_once_and_resume_on_any_others(kind, tail):
    rng = random.Random(kind + tail)
    for _ in range(12):
        case, world = random_case(kind, rng), rng.randint(1, 5)
        epoch = tokens_of(list(on_ranks(case, 1, "even")[0]))
        if kind in ("budget", "pack"):
            assert epoch == Counter(np.concatenate(case[0].columns["ids"]).tolist())
        loaders = on_ranks(case, world, tail)
        try:
            lengths = [len(loader) for loader in loaders]
        except ConfigError:
            assert tail == "drop"
            continue
        ranks = [list(loader) for loader in loaders]
        assert list(map(len, ranks)) == lengths
        assert tail == "uneven" or len(set(lengths)) == 1
        assert tokens_of(*ranks) <= epoch if tail == "drop" else tokens_of(*ranks) == epoch
        if tail == "drop" or not min(lengths):
            continue

        steps, loaders = rng.randint(1, min(lengths)), on_ranks(case, world, tail)
        before = [list(islice(loader, steps)) for loader in loaders]
        state = json.loads(json.dumps(loaders[0].state_dict()))
        assert all(loader.state_dict() == state for loader in loaders)
        assert len(json.dumps(state)) < 1024
        for other_world in (world, rng.randint(1, 6)):
            resumed = on_ranks(case, other_world, tail)
            for loader in resumed:
                loader.load_state_dict(state)
                loader.set_epoch(1)
            after = [list(loader) for loader in resumed]
            assert tokens_of(*before, *after) == epoch
            assert tail == "uneven" or len(set(map(len, after))) == 1
            if other_world == world:
                assert [list(map(real_units, rank)) for rank in after] == [
                    list(map(real_units, rank[steps:])) for rank in ranks
                ]


@pytest.mark.parametrize("kind", KINDS)
def test_workers_change_no_batch(kind):
    case = random_case(kind, random.Random(3))
    expected = list(on_ranks(case, 2, "even", with_index=True)[1])
    for mode in ("thread", "process"):
        loader = on_ranks(case, 2, "even", with_index=True, workers=3, mode=mode)[1]
        assert_same_batches(list(loader), expected)


LENGTHS = np.random.default_rng(0).integers(1, 200, 3000)


def test_a_budget_holds_for_every_field_once_padded():
    source = Arrays(a=[[1] * n for n in LENGTHS], b=[[1] * n for n in LENGTHS[::-1]])
    batches = list(
        loader_of(source, {"pad": {"multiple_of": 8}}, max_tokens=1000, length_of=["a", "b"])
    )
    assert max(batch[name].numel() for batch in batches for name in "ab") == 1000
    assert sum(len(batch["a"]) for batch in batches) == 3000


def test_the_shorter_field_of_a_large_corpus_is_batched_by_length_too():
    shorter = np.random.default_rng(0).integers(1, 50, 3000)
    source = Arrays(a=[[1] * 50] * 3000, b=[[1] * n for n in shorter])
    batches = loader_of(source, {"pad": {}}, max_tokens=1000)
    assert shorter.sum() > 0.9 * sum(batch["b"].numel() for batch in batches)


def test_budgeted_batches_differ_between_epochs_and_come_unsorted():
    def epochs(shuffle):
        options = {"max_tokens": 2000, "shuffle": shuffle, "with_index": True}
        loader = loader_of(sequences(LENGTHS), {"pad": {}}, **options)
        return [[frozenset(batch["_index"].tolist()) for batch in loader] for _ in range(2)]

    first, second = epochs(True)
    assert len(first) == len(second) > 10 * len(set(first) & set(second))
    fixed, again = epochs(False)
    assert fixed == again
    for batches in (first, fixed):
        longest = [LENGTHS[list(batch)].max() for batch in batches]
        assert abs(np.corrcoef(longest, range(len(longest)))[0, 1]) < 0.25


def hin(public, fields, **options):
    path = str(public / "en_hi/hin.txt")
    source = {"type": "tsv", "path": path, "names": ["en", "hi", "credit"], "columns": fields}
    transforms = {"tokenize": {"tokenizer": "bytes", "fields": fields}}
    return list(
        loader_of(
            source, transforms | ({} if "pack" in options else {"pad": {}}), shuffle=True, **options
        )
    )


def test_padding_and_filling_on_real_sentences(public):
    masks = [
        batch["en_mask"] for batch in hin(public, ["en", "hi"], max_tokens=2048, length_of="en")
    ]
    assert sum(int(mask.sum()) for mask in masks) > 0.95 * sum(mask.numel() for mask in masks)
    for field in ("en", "hi"):
        segments = torch.cat([batch["segment_ids"] for batch in hin(public, [field], pack=1024)])
        assert (segments > 0).float().mean() > 0.97


def lines(content):
    return {"type": "text", "path": write("a.txt", content)}, {
        "tokenize": {"tokenizer": "bytes"},
        "pad": {},
    }


def test_a_sample_that_is_too_long_is_named_or_skipped(capsys):
    case = lines("ab\nabcdefghi\nabc\n")
    with pytest.raises(DataError, match=r'a\.txt, line 2: "text" has 9 elements'):
        loader_of(*case, max_tokens=8)
    loader = loader_of(*case, max_tokens=8, on_error="skip", with_index=True)
    assert (sorted(column(list(loader), "_index")), loader.num_samples) == ([0, 2], 2)
    assert "Skipped: " in capsys.readouterr().err
    with pytest.raises(DataError, match="max_bad_share"):
        loader_of(*lines("abcdefghi\n" * 500 + "a"), max_tokens=8, on_error="skip")


def test_unreadable_samples_are_left_out_of_the_plan(cache, capsys):
    for _ in range(2):
        loader = loader_of(
            *lines(b"ab\n\xff\nabc\n"), max_tokens=8, on_error="skip", with_index=True
        )
        assert sorted(column(list(loader), "_index")) == [0, 2]
        assert "line 2: this is not UTF-8" in capsys.readouterr().err


def test_lengths_are_found_once_and_again_when_anything_changes(cache, capsys):
    source, transforms = lines("abcd\n" * 8)

    def steps_and_pass():
        steps = len(loader_of(source, transforms, max_tokens=8, progress="auto"))
        return steps, "Finding lengths" in capsys.readouterr().err

    assert [steps_and_pass(), steps_and_pass()] == [(4, True), (4, False)]
    transforms["tokenize"]["max_length"] = 2
    assert steps_and_pass() == (2, True)
    write("a.txt", "a\n" * 8)
    assert steps_and_pass() == (1, True)


def test_npy_files_know_their_lengths_and_stored_padding_can_be_trimmed(capsys):
    write("rows/1.npy", np.ones((8, 2), int))
    write("rows/2.npy", np.tile([1, 1, 0, 0], (8, 1)))
    source, options = {"type": "npy", "path": "rows"}, {"max_tokens": 16, "progress": "auto"}
    shapes = sorted(batch["data"].shape for batch in loader_of(source, {"pad": {}}, **options))
    assert shapes == [(4, 4), (4, 4), (8, 2)]
    assert "Finding lengths" not in capsys.readouterr().err
    assert len(loader_of(source, {"trim": {}, "pad": {}}, **options)) == 2


@pytest.mark.parametrize("options", [{"max_tokens": 40}, {"pack": 40}])
def test_lengths_that_depend_on_chance_are_an_error(options):
    def stretch(sample, rng):
        return {"ids": np.ones(rng.integers(1, 20))}

    config = {"loader": {"workers": 0, **options}}
    loader = pipelines.build(config, source=sequences([1] * 99), transforms=[stretch], collate=list)
    loader.set_epoch(1)
    with pytest.raises(DataError, match="must not depend on chance"):
        list(loader)


def test_a_state_is_refused_under_another_budget_or_other_lengths():
    def of(lengths, max_tokens):
        return loader_of(sequences(lengths), {"pad": {}}, max_tokens=max_tokens)

    for other in (of([1, 2, 3], 9), of([1, 2, 4], 8)):
        with pytest.raises(ConfigError, match="max_tokens"):
            other.load_state_dict(of([1, 2, 3], 8).state_dict())


def test_a_packed_row():
    source = Arrays(ids=[[1, 2, 3], [4, 5], [6] * 7, []], name=list("abcd"), n=[9, 8, 7, 6])
    (batch,) = loader_of(source, pack=5, length_of="ids", with_index=True)
    assert {name: column([batch], name) for name in batch} == {
        "ids": [[6, 6, 6, 6, 6], [1, 2, 3, 6, 6], [4, 5, 0, 0, 0]],
        "position_ids": [[0, 1, 2, 3, 4], [0, 1, 2, 0, 1], [0, 1, 0, 0, 0]],
        "segment_ids": [[1, 1, 1, 1, 1], [1, 1, 1, 2, 2], [1, 1, 0, 0, 0]],
        "name": [["c"], ["a", "c"], ["b", "d"]],
        "n": [[7, 0], [9, 7], [8, 6]],
        "_index": [[2, -1], [0, 2], [1, 3]],
    }


def test_packed_rows_differ_between_epochs_and_dropped_samples_are_counted():
    options = {
        "pack": 512,
        "batch_size": 50,
        "shuffle": True,
        "with_index": True,
        "drop_last": True,
    }
    loader = loader_of(sequences(LENGTHS), **options)
    expected = loader.num_samples
    first, second = (
        {frozenset(row) - {-1} for row in column(list(loader), "_index")} for _ in "12"
    )
    assert len(first & second) < len(first) / 10
    assert sum(map(len, first)) == expected < 3000


@pytest.mark.parametrize(
    ("transforms", "options", "error", "message"),
    [
        ({"pad": {}}, {"pack": 8}, ConfigError, r"transforms\.pad=null"),
        (None, {"pack": 8, "max_tokens": 8}, ConfigError, "each decide"),
        (None, {"pack": 8}, DataError, "Sample 0: a, b have the lengths 1, 2"),
        (None, {"pack": 8, "length_of": "text"}, ConfigError, "Add the tokenize"),
        (None, {"max_tokens": 8, "length_of": "n"}, ConfigError, "single values"),
        (None, {"max_tokens": 8, "length_of": "txt"}, ConfigError, 'Did you mean "text"'),
        ({"select": {"fields": "text"}}, {"max_tokens": 8}, ConfigError, "No field is a sequence"),
        (None, {"max_tokens": 8, "sharding": {"type": "files"}}, ConfigError, "interleaved"),
    ],
)
def test_bad_batching_is_explained(transforms, options, error, message):
    with pytest.raises(error, match=message):
        list(loader_of(Arrays(a=[[1]], b=[[1, 2]], text=["x"], n=[1]), transforms, **options))


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({"weights": {"a": 0.7, "b": 0.299, "c": 0.001}}, [0.7, 0.299, 0.001]),
        ({"weights": {"a": 1, "b": 1, "c": 1}}, [1 / 3] * 3),
        ({"weights": {"a": 0, "b": 2**0.5, "c": 2**0.5 * 3}}, [0, 0.25, 0.75]),
        ({"temperature": 2}, [100 / 113, 10 / 113, 3 / 113]),
        ({}, [10_000 / 10_109, 100 / 10_109, 9 / 10_109]),
    ],
)
def test_proportions_hold_in_every_window_and_each_source_goes_round(options, shares):
    sizes = (10_000, 100, 9)
    loader = loader_of(
        mix(*sizes, size=5000, **options), shuffle=True, with_index=True, batch_size=500
    )
    batches = [batch for _ in range(4) for batch in loader]
    assert column(batches, "value") == column(batches, "_index")
    sources, indices = np.array(drawn(batches)).T
    for number, (size, share) in enumerate(zip(sizes, shares, strict=True)):
        counts = np.cumsum(sources == number)
        assert np.abs(counts[1000:] - counts[:-1000] - 1000 * share).max() < 4
        own = indices[sources == number].tolist()
        laps = [tuple(own[at : at + size]) for at in range(0, len(own), size)]
        assert all(len(set(lap)) == len(lap) for lap in laps)
        assert len(set(laps)) > 0.9 * len(laps) or not laps


def test_without_weights_each_sample_comes_once_an_epoch():
    loader = loader_of(mix(37, 5, 11), shuffle=True, with_index=True)
    expected = [(number, n) for number, size in enumerate((37, 5, 11)) for n in range(size)]
    assert sorted(drawn(list(loader))) == sorted(drawn(list(loader))) == expected


def test_a_huge_mix_resumes_at_once():
    loader = loader_of(mix(10**11, 3 * 10**10 + 1), shuffle=True, with_index=True, batch_size=1300)
    loader.seek(5, 9 * 10**7)
    assert 299 <= next(iter(loader))["_source"].sum() <= 301


def test_each_repeat_of_a_sample_gets_other_random_draws():
    config = {"source": mix(1, size=20), "loader": {"workers": 0}}
    loader = pipelines.build(config, transforms=[lambda sample, rng: {"r": rng.random()}])
    assert len(set(column(list(loader), "r"))) == 20


def test_a_mix_of_formats_with_splits():
    write("a.tsv", "text\tn\n" + "".join(f"a{n}\t{n}\n" for n in range(40)))
    write("b.jsonl", "".join(json.dumps({"n": n, "text": f"b{n}"}) + "\n" for n in range(10)))
    table = {"type": "tsv", "path": "a.tsv", "types": {"n": "int16"}}
    sources = {"a": table, "b": {"type": "jsonl", "path": "b.jsonl"}}

    def texts(split, source):
        config = {
            "source": source,
            "split": split,
            "subset": {"splits": {"train": 0.8, "val": 0.2}},
        }
        return sorted(column(list(pipelines.build(config)), "text"))

    train, val = (texts(split, {"type": "mix", "sources": sources}) for split in ("train", "val"))
    assert (len(val), len(set(train + val))) == (10, 50)
    assert val[:8] == texts("val", table)


def test_a_bad_sample_in_a_mix_is_placed_in_its_own_file():
    sources = {
        name: {"type": "text", "path": write(f"{name}.txt", text)}
        for name, text in (("a", "a\nb"), ("b", b"c\n\xff"))
    }
    with pytest.raises(DataError, match=r"b\.txt, line 2"):
        list(loader_of({"type": "mix", "sources": sources}))


def test_what_does_not_mix_is_a_config_error():
    numbers = {"type": "synthetic"}
    for name in ("a/cat", "a/dog", "b/dog", "b/eel"):
        write(f"{name}/1.png", noise(2, 2))
    pictures = {name: {"type": "images", "path": name} for name in "ab"}
    for options, message in [
        (
            {"sources": {"a": numbers, "b": lines("x")[0]}},
            '"b" has the fields text, but "a" has value',
        ),
        ({"sources": {"a": numbers, "b": Arrays(value=["x"])}}, '"value" is text in "b"'),
        ({"sources": pictures}, "different classes"),
        ({"sources": {"a": {**numbers, "sise": 1}}}, r"source\.sources\.a\.sise is not"),
        ({"sources": synthetic(1, 1), "weights": {"a": 1}}, "lacks b"),
        ({"sources": synthetic(1), "weights": {"a": 1, "z": 1}}, 'no source "z"'),
        ({"sources": synthetic(1), "weights": {"a": 1}, "temperature": 2}, "both set"),
    ]:
        with pytest.raises(ConfigError, match=message):
            loader_of({"type": "mix", **options})


def test_balance_draws_classes_equally_and_each_goes_round():
    labels = ["a"] * 900 + ["b"] * 90 + ["c"] * 9
    loader = loader_of(Arrays(label=labels), balance="label", shuffle=True, with_index=True)
    epochs = [list(loader) for _ in range(2)]
    assert Counter(column(epochs[0], "label")) == {"a": 333, "b": 333, "c": 333}
    counts = Counter(column(epochs[0] + epochs[1], "_index"))
    assert {counts[n] for n in range(900)} == {0, 1}
    assert {counts[n] for n in range(990, 999)} == {74}
    rounds = np.array(column(epochs[0], "label")).reshape(-1, 3)
    assert len(np.unique(rounds, axis=0)) == 6


def test_no_source_is_tied_to_certain_ranks():
    source = mix(500, 500, weights={"a": 3, "b": 1}, size=4000)
    for rank in range(8):
        sharding = {"rank": rank, "world_size": 8}
        loader = loader_of(source, None, sharding, shuffle=True, with_index=True, batch_size=1)
        assert 0.18 < np.mean(column(list(loader), "_source")) < 0.32


def test_an_epoch_that_outgrows_the_length_that_was_given_says_so(capsys):
    source = {"type": "mix", "sources": {"a": sequences([1] * 8 + [8] * 8)}, "size": 8}
    loader = loader_of(source, {"pad": {}}, max_tokens=8)
    assert (len(loader), sum(1 for _ in loader), capsys.readouterr().err) == (1, 1, "")
    assert sum(1 for _ in loader) == 8
    assert "Epoch 1 has 8 steps, but len(loader) was 1" in capsys.readouterr().err


def test_every_pad_counts_towards_the_budget():
    pads = {"pad": {"fields": "a"}, "more": {"type": "pad", "fields": "b", "multiple_of": 16}}
    loader = loader_of(Arrays(a=[[1]] * 9, b=[[1]] * 9), pads, max_tokens=64)
    assert sorted(batch["b"].numel() for batch in loader) == [16, 64, 64]


def test_objects_in_a_mix_are_taken_as_they_are():
    for sources, expected in (
        ({"a": [("x", "y")], "b": [("u", "v")]}, (["x", "u"], ["y", "v"])),
        ({"a": {"t": ["x"]}, "b": {"t": ["u"]}}, {"t": ["x", "u"]}),
    ):
        assert list(loader_of({"type": "mix", "sources": sources})) == [expected]


def test_a_sample_with_no_class_is_no_class():
    source = Arrays(label=[0.0, 1.0, np.nan, 1.0])
    with pytest.raises(DataError, match="Sample 2: it has no class"):
        loader_of(source, balance="label")
    assert column(list(loader_of(source, balance="label", on_error="skip")), "label") == [0, 1] * 2


class LabelsInAFile:
    targets = (0, 1) * 5

    def __init__(self):
        self.labels = json.loads(Path("labels.json").read_text())

    def __len__(self):
        return 10

    def __getitem__(self, index):
        return index, self.labels[index]


def test_a_datasets_classes_are_what_it_returns_today():
    for labels in ([0] * 9 + [1], [1] + [0] * 9):
        write("labels.json", json.dumps(labels))
        ((_, drawn_labels),) = loader_of({"_target_": "test_batchers.LabelsInAFile"}, balance="1")
        assert drawn_labels.sum() == 5
