import json
import os

import numpy as np
import pytest
import torch

import pipelines
from pipelines import ConfigError, DataError
from pipelines.testing import check_source
from tests.helpers import assert_same_batches, column, loader_of, write
from tests.support.stores import remote
from tests.support.token_files import (
    cut,
    documents,
    ids,
    segments_in,
    write_bare,
    write_llmc,
    write_megatron,
)


def tokens(path, loader=None, **options):
    return loader_of({"type": "tokens", "path": path, **options}, **(loader or {}))


WRITERS = {
    "nanoGPT": lambda values: (write_bare("a.bin", values), "uint16"),
    "OLMo": lambda values: (write("a.npy", values.astype("uint32").tobytes()), "uint32"),
    "npy": lambda values: (write("a.npy", values.astype(">i4")), None),
    "npy column": lambda values: (write("a.npy", values[:, None]), None),
    "llm.c": lambda values: (write_llmc("a.bin", values), None),
    "llm.c for Llama": lambda values: (write_llmc("a.bin", values, "uint32"), "uint32"),
    "Megatron": lambda values: (write_megatron("a", [values])[:-4], None),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_windows_of_each_format_and_what_they_leave_over(kind, capsys):
    values = ids(1003)
    path, dtype = WRITERS[kind](values)
    loader = tokens(path, window=10, dtype=dtype)
    assert next(iter(loader))["input_ids"].dtype == torch.int64
    assert column(loader, "input_ids") == values[:1000].reshape(-1, 10).tolist()
    assert loader.source.facts["tokens left over"] == 3
    assert "No window covers 3 tokens" in capsys.readouterr().err
    check_source(loader.source)


def test_no_window_crosses_files_whatever_their_types():
    parts = [ids(count, count) for count in (25, 3, 0, 17)]
    write_bare("d/1.bin", parts[0])
    write_bare("d/2.bin", parts[1])
    write("d/3.bin", b"")
    write("d/10.npy", parts[3])
    loader = tokens("d", window=9, stride=8, dtype="uint16")
    expected = [part[at : at + 9].tolist() for part in parts for at in range(0, len(part) - 8, 8)]
    assert column(loader, "input_ids") == expected
    assert loader.source.facts["tokens left over"] == 3
    assert loader.source.locate(4).endswith("10.npy, tokens 8 to 16")


@pytest.fixture
def trillion_tokens():
    """A sparse file. It is removed, since whatever copies the tests' folder would read 2 TB."""
    write_bare("a.bin", ids(4096))
    try:
        os.truncate("a.bin", 2 * 10**12)
    except OSError:
        pytest.skip("the file system has no such large files")
    yield "a.bin"
    os.remove("a.bin")


def test_a_trillion_tokens_need_no_index(cache, trillion_tokens):
    settings = {"shuffle": True, "batch_size": 4}
    loader = tokens(trillion_tokens, settings, window=2000, dtype="uint16")
    assert len(loader) == 125_000_000
    loader.seek(0, len(loader) - 1)
    assert [batch["input_ids"].shape for batch in loader] == [(4, 2000)]
    assert not list(cache.rglob("*"))


@pytest.mark.parametrize("option", ["eos", "bos"])
def test_a_delimiter_parts_the_documents(option):
    docs = [[*each, 0] if option == "eos" else [0, *each] for each in documents(60)]
    write_bare("a.bin", np.concatenate(docs))
    options = {"dtype": "uint16", option: 0}
    assert segments_in(tokens("a.bin", window=16, **options)) == cut(docs, 16)
    whole = tokens("a.bin", {"batch_size": 1}, unit="document", **options)
    assert column(whole, "input_ids") == docs
    check_source(whole.source)


def test_documents_of_several_files_pack_without_being_read_first(capsys):
    docs = [[*each, 0] for each in documents(40)]
    write_llmc("d/a.bin", np.concatenate([*docs[:9], [7, 7]]))
    write_llmc("d/b.bin", np.concatenate(docs[9:]))
    loader = tokens("d", {"pack": 64, "shuffle": True, "progress": "auto"}, unit="document", eos=0)
    assert "Finding lengths" not in capsys.readouterr().err
    assert sorted(segments_in(loader)) == sorted([*docs, [7, 7]])


@pytest.mark.parametrize(
    ("path", "eos", "doubt"),
    [
        ("a.bin", 9, "not among the first 6"),
        ("a.bin", 1, "set source.bos"),
        ("a.bin", 3, None),
        ("m", 2, "parts the documents elsewhere"),
        ("m", 3, None),
    ],
)
def test_a_delimiter_that_does_not_fit_is_doubted(capsys, path, eos, doubt):
    write_llmc("a.bin", [1, 2, 3] * 2)
    write_megatron("m", [[1, 2, 3]] * 2)
    tokens(path, window=2, eos=eos)
    notices = capsys.readouterr().err
    assert doubt in notices if doubt else not notices


ZIPF = np.minimum(np.random.default_rng(0).zipf(1.2, 4000) + 10, 50_000)


@pytest.mark.parametrize(
    ("values", "stored", "given"),
    [
        (ids(4000), "uint16", "uint32"),
        (ids(4000), "uint16", "int16"),
        (ids(4000), "uint16", "int64"),
        (ids(4000, vocabulary=65), "uint16", "uint32"),
        (ids(4000, vocabulary=65), "uint16", "uint8"),
        (ZIPF, "uint16", "uint8"),
        (ids(4000), "uint32", "uint16"),
        (ids(4000, vocabulary=260_000), "uint32", "uint16"),
        (ids(4000, vocabulary=260_000), "uint32", "uint64"),
        (ids(4000), "int64", "uint16"),
        (ids(4000), "int64", "int32"),
    ],
)
def test_a_wrong_dtype_is_refused_with_the_likely_one(values, stored, given):
    write_bare("a.bin", values, stored)
    with pytest.raises(DataError, match=rf"a\.bin does not look like {given}(.|\n)* to {stored}"):
        tokens("a.bin", window=8, dtype=given)
    assert len(tokens("a.bin", window=8, dtype=given, check_dtype=False))
    assert column(tokens("a.bin", window=8, dtype=stored), "input_ids")[0] == values[:8].tolist()


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: write_bare("a.bin", ids(99)), {}, "most likely to uint16"),
        (lambda: write_bare("a.bin", ids(99)), {"dtype": "uint32"}, "no whole number of uint32"),
        (lambda: write("a.bin", "Some words. " * 50), {"dtype": "uint16"}, "starts as text does"),
        (lambda: write("a.bin.gz", b"ab" * 50), {"dtype": "uint16"}, "Unpack it"),
        (lambda: torch.save(torch.ones(99), "a.bin") or "a.bin", {"dtype": "uint8"}, "torch.save"),
        (lambda: write("a.bin", b""), {}, "holds no tokens"),
        (lambda: write_llmc("a.bin", ids(99)), {"dtype": "uint32"}, "says that it holds uint16"),
        (lambda: write("a.npy", np.ones(99)), {}, "holds float64"),
        (lambda: write("a.npy", np.ones((9, 9), int)), {}, "type: npy"),
        (lambda: os.truncate(write_llmc("a.bin", ids(99)), 1100) or "a.bin", {}, "take 1,222"),
        (lambda: write_bare("a.bin", [20240520, 2, 0] * 99, "int32"), {}, "unknown version 2"),
    ],
)
def test_a_file_that_is_not_what_it_should_be_is_refused(make, options, message):
    with pytest.raises(DataError, match=message):
        tokens(make(), window=8, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "source.window is required"),
        ({"window": 100}, "has 99 tokens"),
        ({"window": 8, "unit": "document"}, "Keep one"),
        ({"unit": "document"}, "Set source.eos"),
        ({"window": 8, "eos": 1, "bos": 2}, "Keep one"),
        ({"window": 8, "eos": 128_001}, "more than the files' uint16"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        tokens(write_llmc("a.bin", ids(99)), **options)


def test_a_state_is_refused_for_other_windows():
    path = write_llmc("a.bin", ids(101))
    with pytest.raises(ConfigError, match="other data"):
        tokens(path, window=11, stride=10).load_state_dict(tokens(path, window=10).state_dict())


def test_the_preset_takes_the_files_of_its_split(act):
    for number, split in enumerate(["val", "train", "train"]):
        write_llmc(f"web/fineweb_{split}_{number:06}.bin", ids(2050 * (number + 1), number))
    arguments = "dataset=token_files", "source.path=web"
    (batch,) = pipelines.load(*arguments, "split=val")
    assert batch["input_ids"].flatten().tolist() == ids(2050)[:2048].tolist()
    report = json.loads(act(*arguments, "action=inspect", "action.json=true"))
    assert (report["samples"], report["source"]["tokens_left_over"]) == (10, 10)


@pytest.mark.parametrize("storage", [{}, {"cache_gb": 0}])
def test_a_bucket_gives_the_same_batches_and_states(s3, storage):
    for number in range(2):
        write_megatron(f"d/{number}", documents(40, number))
    url, how = s3.upload("d"), {"shuffle": True, "shuffle_block": "auto", "batch_size": 64}
    for options in ({"window": 32}, {"unit": "document"}):
        how |= {} if "window" in options else {"shuffle_block": None, "pack": 32}
        local = tokens("d", how, **options)
        with remote({"type": "tokens", "path": url, **options}, storage, **how) as far:
            assert far.state_dict() == local.state_dict()
            assert_same_batches(list(far), list(local))


def test_the_start_fetches_as_little_of_a_large_object_as_of_a_small_one(s3):
    fetched = []
    for count in (2_000_000, 10_000_000):
        s3.put(f"{count}.bin", ids(10_000).astype("uint16").tobytes() * (count // 10_000))
        source = {"type": "tokens", "path": f"{s3.root}/{count}.bin", "dtype": "uint16"}
        remote(source | {"window": 1000}).close()
        fetched.append(sum(s3.data_taken()))
    assert fetched[1] == fetched[0] < 1_100_000
