import os
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch

from pipelines import DataError
from pipelines.sources.tokens import boundaries, searching
from tests.helpers import column, loader_of, write
from tests.support.token_files import cut, documents, segments_in, write_bare, write_megatron


def tokens(path, batch_size=7, **options):
    return loader_of({"type": "tokens", "path": path, **options}, batch_size=batch_size)


@pytest.fixture(params=["loaded", "searched"])
def either_way(request, monkeypatch):
    if request.param == "searched":
        monkeypatch.setattr(boundaries, "_MOST_SEQUENCES_LOADED", 0)
        monkeypatch.setattr(searching, "_PAGE", 4)


def test_files_of_megatrons_writer_give_what_its_reader_gives(monkeypatch):
    with warnings.catch_warnings(action="ignore"):
        from megatron.core.datasets.indexed_dataset import IndexedDataset, IndexedDatasetBuilder

    docs = documents(200)
    builder = IndexedDatasetBuilder("plain.bin", np.uint16)
    for each in docs:
        builder.add_document(torch.tensor(each), [len(each)])
    builder.finalize("plain.idx")
    write_megatron("ours", docs)
    for suffix in ("bin", "idx"):
        assert Path(f"ours.{suffix}").read_bytes() == Path(f"plain.{suffix}").read_bytes()

    builder = IndexedDatasetBuilder("sentences.bin", np.int32, multimodal=True)
    for at, each in enumerate(docs):
        for sentence in np.array_split(each, at % 4) if at % 4 else ():
            builder.add_item(torch.tensor(sentence))
        builder.end_document()
    builder.finalize("sentences.idx")
    builder = IndexedDatasetBuilder("merged.bin", np.uint16)
    builder.add_index("plain")
    builder.add_index("ours")
    builder.finalize("merged.idx")

    for prefix in ("plain", "sentences", "merged"):
        theirs = IndexedDataset(prefix, multimodal=prefix == "sentences")
        items = [
            theirs[at][0] if prefix == "sentences" else theirs[at] for at in range(len(theirs))
        ]
        starts = theirs.document_indices
        expected = [
            [token for item in items[first:stop] for token in item.tolist()]
            for first, stop in pairwise(starts)
        ]
        assert column(tokens(prefix, 1, unit="document"), "input_ids") == expected
        for most_loaded in (0, 10_000):
            monkeypatch.setattr(boundaries, "_MOST_SEQUENCES_LOADED", most_loaded)
            assert segments_in(tokens(prefix, window=24)) == cut(list(filter(None, expected)), 24)


@pytest.mark.parametrize("window", [1, 5, 300])
def test_windows_know_the_documents_of_each_file(either_way, window):
    files = [documents(90, 1, 4) + documents(3, 2, 900) + documents(50, 3), documents(40, 4)]
    for number, docs in enumerate(files):
        write_megatron(f"d/{number}", docs)
    expected = [piece for docs in files for piece in cut(docs, window)]
    assert segments_in(tokens("d", 64, window=window)) == expected


def test_a_large_index_is_searched_in_a_few_rounds(monkeypatch):
    table = np.cumsum(np.random.default_rng(0).lognormal(6, 1.5, 3_000_000).astype(np.int64) + 1)
    rounds = []

    class Reader:
        def gather(self, files, starts, stops):
            rounds.append(len(files))
            return [table[a // 8 : b // 8].tobytes() for a, b in zip(starts, stops, strict=True)]

    ranges = [range(at, at + 4096) for at in range(0, table[-1], table[-1] // 100)]
    searches = [searching.values_between(0, 0, len(table), table[-1], each) for each in ranges]
    searcher = searching.Searcher(Reader())
    for wanted, (before, found) in zip(ranges, searcher.run(searches), strict=True):
        first, stop = table.searchsorted([wanted.start, wanted.stop])
        assert (before, found.tolist()) == (first, table[first:stop].tolist())
    assert len(rounds) <= 6
    assert (asked := sum(rounds)) < 3 * len(ranges)
    searcher.run([searching.values_between(0, 0, len(table), table[-1], ranges[50])])
    assert sum(rounds) == asked


@pytest.mark.parametrize("name", ["d/a", "d/a.bin", "d/a.idx", "d", "d/*.bin"])
def test_any_name_of_the_pair_will_do(name):
    write_megatron("d/a", docs := documents(5))
    assert column(tokens(name, 1, unit="document"), "input_ids") == docs


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: os.truncate("a.bin", 20), r"a\.bin has 20 bytes, but its \.idx describes"),
        (lambda: os.truncate("a.idx", 100), r"a\.idx is damaged or cut short"),
        (lambda: write("a.idx", b""), "not Megatron's index"),
        (lambda: overwrite("a.idx", 17, b"\x07"), "no whole number"),
        (lambda: overwrite("a.idx", 34, b"\x63"), r"a\.idx is damaged"),
    ],
)
def test_a_pair_that_does_not_agree_is_refused(damage, message):
    write_megatron("a", documents(20))
    damage()
    with pytest.raises(DataError, match=message):
        list(tokens("a.bin", window=4))


def test_a_file_without_its_index_is_doubted(capsys):
    write_megatron("d/a", documents(20))
    write_bare("d/b.bin", np.concatenate(documents(20)))
    assert list(next(iter(tokens("d", window=4, dtype="uint16")))) == ["input_ids"]
    assert "b.bin has no .idx" in capsys.readouterr().err
