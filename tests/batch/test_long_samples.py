import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import pipelines
from pipelines import DataError
from pipelines.assembly import piece_stores
from pipelines.storage.cache import record_file
from pipelines.transforms.encoders import BytesEncoder
from tests.helpers import Arrays, assert_same_batches, loader_of, write

LENGTHS = [3, 2500, 40, 17, 0, 160, 16, 33]
TEXTS = ["".join(random.Random(n).choices("abcdefgh", k=n)) for n in LENGTHS]
TOKENIZE = {"tokenize": {"tokenizer": "bytes", "fields": "text"}}


@pytest.fixture
def source(cache):
    records = (json.dumps({"text": text, "id": n, "tags": [n]}) for n, text in enumerate(TEXTS))
    return {"type": "jsonl", "path": write("a.jsonl", "\n".join(records))}


@pytest.fixture
def encoded(monkeypatch):
    """How often a text of each length has been tokenised."""
    counts, encode = Counter(), BytesEncoder.encode

    def counting(self, texts, with_types):
        counts.update(map(len, texts[0]))
        return encode(self, texts, with_types)

    monkeypatch.setattr(BytesEncoder, "encode", counting)
    return counts


def packed(source, transforms, **options):
    options = {"pack": 16, "batch_size": 3, "shuffle": True, "length_of": "text"} | options
    return loader_of(source, transforms, **options)


def with_noise(sample, rng):
    return sample | {"text": sample["text"] + rng.integers(0, 99, len(sample["text"]))}


def with_global_noise(sample):
    return sample | {"text": sample["text"] - np.random.randint(0, 999, len(sample["text"]))}


class BatchNoise:
    def transform_batch(self, columns, draws):
        return columns | {"text": [each + np.random.randint(99) for each in columns["text"]]}


class NoisySource:
    def __len__(self):
        return 2

    def fingerprint(self):
        return "noise"

    def read(self, indices):
        return {"text": [np.random.randint(0, 999, 100) for _ in indices]}


def noting_calls(sample):
    with open("calls", "a") as file:
        print(len(sample["text"]), file=file)
    return sample


def own(function):
    return TOKENIZE | {"own": {"_target_": f"{__name__}.{function.__name__}"}}


@pytest.mark.parametrize(
    "transforms",
    [TOKENIZE, TOKENIZE | {"cache": {}}, own(with_noise), own(with_global_noise), own(BatchNoise)],
)
@pytest.mark.parametrize("workers", [{}, {"workers": 2, "mode": "process"}])
def test_the_batches_are_those_of_making_each_row_anew(source, monkeypatch, transforms, workers):
    options = {"with_index": True, "sharding": {"tail": "pad"}, "batch_size": 7}
    with packed(source, transforms, **options, **workers) as loader:
        stored = [*loader, *loader]
    monkeypatch.setattr(piece_stores, "_ROWS_MADE_ANEW", 10**9)
    loader = packed(source, transforms, **options)
    assert_same_batches(stored, [*loader, *loader])


@pytest.mark.parametrize("more", [{}, {"cache": {}}])
def test_a_long_text_is_tokenised_once_for_all_epochs_and_ranks(source, encoded, more):
    ranks = [{"rank": rank, "world_size": 2} for rank in range(2)]
    loaders = [packed(source, TOKENIZE | more, sharding=each) for each in ranks]
    encoded.clear()
    assert len([batch for loader in loaders * 2 for batch in loader]) > 100
    assert encoded[2500] == encoded[160] == (not more)


def test_other_peoples_code_runs_once_an_epoch_and_leaves_nothing(source, cache):
    with packed(source, own(noting_calls), workers=2, mode="process") as loader:
        Path("calls").unlink()
        assert len([*loader, *loader]) > 100
        assert list((cache / "steps").iterdir())
    assert Counter(Path("calls").read_text().split())["2500"] == 2
    assert not list((cache / "steps").iterdir())


def test_a_source_that_draws_is_not_frozen(cache):
    loader = packed({"_target_": f"{__name__}.NoisySource"}, None, shuffle=False)
    first, second = (next(iter(loader))["text"].tolist() for _ in range(2))
    assert first != second


def test_a_random_transform_runs_once_a_lap_however_short_the_epochs(source):
    mix = {"type": "mix", "by": "tokens", "sources": {"a": source}, "size": 6}
    loader = packed(mix, own(noting_calls) | {"noise": own(with_noise)["own"]})
    Path("calls").unlink()
    assert len([batch for _ in range(20) for batch in loader]) == 40
    assert Path("calls").read_text().split().count("2500") == 1


def test_a_source_in_memory_is_read_once_an_epoch(cache):
    source = Arrays(text=[np.arange(n) for n in LENGTHS])
    loader = packed(source, None)
    source.asked.clear()
    list(loader)
    assert source.asked.count(1) == 1


def test_a_changed_file_or_damaged_pieces_are_never_served(source, cache):
    before = list(packed(source, TOKENIZE))
    for path in (cache / "steps").glob("pieces-*"):
        path.write_bytes(path.read_bytes().replace(b"ab", b"zz"))
    assert_same_batches(list(packed(source, TOKENIZE)), before)
    write("a.jsonl", Path("a.jsonl").read_text().replace("b", "zz"))
    assert not any((batch["text"] == ord("b")).any() for batch in packed(source, TOKENIZE))
    assert len(list((cache / "steps").glob("pieces-*"))) == 1


def test_subsets_of_the_same_files_keep_their_own_pieces(source, cache):
    for where in ("id < 3", "id >= 3"):
        loader = {"pack": 16, "length_of": "text", "workers": 0}
        config = {"source": source, "transforms": TOKENIZE, "loader": loader}
        list(pipelines.build(config | {"subset": {"where": where}}))
    assert len(list((cache / "steps").glob("pieces-*"))) == 2


def test_a_full_disk_costs_only_time(source, monkeypatch, capsys):
    monkeypatch.setattr(record_file, "KEPT_FREE_BYTES", 10**18)
    without = list(packed(source, TOKENIZE))
    assert capsys.readouterr().err.count("Long samples cannot be stored") == 1
    monkeypatch.setattr(record_file, "KEPT_FREE_BYTES", 0)
    assert_same_batches(without, list(packed(source, TOKENIZE)))


def test_a_long_sample_that_fails_is_named_or_skipped(cache):
    failing = set()

    def check(sample):
        assert len(sample["text"]) not in failing
        return sample

    source, options = Arrays(text=[np.ones(n) for n in LENGTHS]), {"pack": 16, "workers": 0}
    strict, lenient = (
        pipelines.build({"loader": options | {"on_error": each}}, source=source, transforms=[check])
        for each in ("raise", "skip")
    )
    failing.add(160)
    with pytest.raises(DataError, match="Sample 5: "):
        list(strict)
    assert sum(int(batch["text"].sum()) for batch in lenient) == sum(LENGTHS) - 160


def test_each_source_of_a_mix_has_its_own_pieces(source, encoded):
    other = {
        "type": "jsonl",
        "path": write("b.jsonl", Path("a.jsonl").read_text()[:3000].rpartition("\n")[0]),
    }
    list(packed(source, TOKENIZE))
    encoded.clear()
    list(packed({"type": "mix", "by": "tokens", "sources": {"b": other, "a": source}}, TOKENIZE))
    assert encoded[2500] > 0
    encoded.clear()
    list(packed({"type": "mix", "by": "tokens", "sources": {"a": source, "b": other}}, TOKENIZE))
    assert encoded[2500] == encoded[160] == 0
