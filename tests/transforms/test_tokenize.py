import json
import sys

import pytest
import torch
import transformers
from tokenizers import Tokenizer

import pipelines
from pipelines import ConfigError, DataError
from tests.helpers import Arrays, assert_same_batches, column, loader_of, write

MULTILINGUAL = "google-bert/bert-base-multilingual-cased"


TITLES = ["Delhi", "दिल्ली", "", "서울"]


TEXTS = ["A city on the Yamuna.", "यमुना के किनारे बसा शहर।", "", "한강이 흐르는 도시이다. " * 200]


@pytest.fixture(scope="module")
def reference():
    try:
        return transformers.AutoTokenizer.from_pretrained(MULTILINGUAL)
    except OSError:
        pytest.skip(f"{MULTILINGUAL} cannot be downloaded")


def tokenized(loader=None, **options):
    source = Arrays(title=TITLES, text=TEXTS)
    batches = list(loader_of(source, {"tokenize": options}, batch_size=1, **(loader or {})))
    return {name: column(batches, name) for name in batches[0]}


def test_bytes_are_the_utf8_bytes():
    got = tokenized(tokenizer="bytes", fields=["text"])
    assert got == {"title": TITLES, "text": [list(text.encode()) for text in TEXTS]}
    assert tokenized(tokenizer="bytes", fields="title", max_length=3)["title"][0] == list(b"Del")


@pytest.mark.parametrize(
    ("truncation", "expected"),
    [
        ("longest_first", b"Delh\nA ci"),
        ("only_second", b"Delhi\nA c"),
        ("only_first", b"\nA city o"),
    ],
)
def test_a_pair_of_bytes(truncation, expected):
    options = {"pairs": {"both": ["title", "text"]}, "max_length": 9, "type_ids": True}
    got = tokenized(tokenizer="bytes", truncation=truncation, **options)
    assert bytes(got["both"][0]) == expected
    assert sum(got["both_type_ids"][0]) == len(expected.split(b"\n")[1])


@pytest.mark.parametrize("execution", [{}, {"workers": 2, "mode": "process"}])
def test_a_real_tokenizer_gives_what_transformers_gives(reference, execution):
    got = tokenized(execution, tokenizer=MULTILINGUAL, fields=["title", "text"])
    assert got == {"title": reference(TITLES).input_ids, "text": reference(TEXTS).input_ids}
    assert len(got["text"][3]) > 512
    options = {"pairs": {"text": ["title", "text"]}, "max_length": 16, "type_ids": True}
    pair = tokenized(execution, tokenizer=MULTILINGUAL, truncation="only_second", **options)
    expected = reference(TITLES, TEXTS, max_length=16, truncation="only_second")
    assert (pair["text"], pair["text_type_ids"]) == (expected.input_ids, expected.token_type_ids)
    assert pair["title"] == TITLES


def test_a_files_own_padding_and_truncation_are_ignored(reference):
    own = Tokenizer.from_pretrained(MULTILINGUAL)
    own.enable_truncation(4)
    own.enable_padding(length=64)
    write("saved/tokenizer.json", own.to_str())
    for path in ("saved", "saved/tokenizer.json"):
        got = tokenized(tokenizer=path, fields="text", special_tokens=False)
        assert got["text"] == reference(TEXTS, add_special_tokens=False).input_ids


def test_a_max_length_that_the_special_tokens_exceed_is_refused(reference):
    with pytest.raises(ConfigError, match="max_length is 1, and the special tokens alone"):
        tokenized(tokenizer=MULTILINGUAL, fields="text", max_length=1)


def words(*vocabulary):
    model = {
        "type": "WordLevel",
        "vocab": {w: n for n, w in enumerate(vocabulary)},
        "unk_token": "?",
    }
    return write(
        "words.json", json.dumps({"model": model, "pre_tokenizer": {"type": "Whitespace"}})
    )


def test_tokens_can_be_cached_until_the_tokenizer_changes(cache):
    source = {"type": "text", "path": write("a.txt", "a b\nb")}
    for vocabulary, expected in (("?ab", [[1, 2], [2, 0]]), ("?ba", [[2, 1], [1, 0]])):
        transforms = {"tokenize": {"tokenizer": words(*vocabulary)}, "cache": {}, "pad": {}}
        loader = loader_of(source, transforms)
        assert_same_batches(
            list(loader),
            [{"text": torch.tensor(expected), "text_mask": torch.tensor(expected) > 0}],
        )
        assert column(list(loader), "text") == expected


def test_tokenize_explains_what_it_cannot_do(monkeypatch):
    with pytest.raises(ConfigError, match=r"tokenize\.fields is needed(?s:.*)title, text"):
        tokenized(tokenizer="bytes")
    with pytest.raises(ConfigError, match=r'"none\.json" cannot be loaded'):
        tokenized(tokenizer="none.json")
    source = {
        "type": "jsonl",
        "path": write("a.jsonl", '{"t": "a"}\n{"t": "\\ud83d"}\n{"t": null}'),
    }
    for tokenizer in ("bytes", words("?", "a")):
        transforms = {"tokenize": {"tokenizer": tokenizer, "fields": "t"}}
        with pytest.raises(DataError, match="line 2: its text holds half a surrogate"):
            list(loader_of(source, transforms, batch_size=2))
        assert len(column(list(loader_of(source, transforms, on_error="skip")), "t")) == 1
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(ConfigError, match=r"batch-pipelines\[tokenizers\]"):
        tokenized(tokenizer="words.json")


def test_forked_workers_do_not_wait_for_the_threads_that_the_library_had_started(monkeypatch):
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "true")
    path = words("?", "a")
    own = Tokenizer.from_file(path)
    own.encode_batch(["a a"] * 100)
    loader = {"workers": 1, "mode": "process", "timeout": 60, "batch_size": 100}
    with pipelines.build(
        {"transforms": {"tokenize": {"tokenizer": path}}, "loader": loader},
        source={"text": ["a a"] * 100},
        collate=lambda samples: (len(own.encode_batch(["a"] * 100)), samples[0]["text"].tolist()),
    ) as batches:
        assert list(batches) == [(100, [1, 1])]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"tokenizer": "bytes", "prepend": "bos", "append": ["\n", "eos"]}, [257, 97, 10, 256]),
        ({"tokenizer": "openai-community/gpt2", "append": "eos"}, [64, 50256]),
        ({"tokenizer": "openai-community/gpt2", "prepend": "<|endoftext|>"}, [50256, 64]),
        ({"tokenizer": "google-t5/t5-small", "prepend": 0, "append": "eos"}, [0, 3, 9, 1]),
    ],
)
def test_tokens_are_added_by_role_text_or_id_and_none_twice(options, expected):
    assert column(loader_of(Arrays(text=["a"]), {"tokenize": options}), "text") == [expected]


def test_added_tokens_count_towards_max_length_and_have_types():
    options = {"pairs": {"both": ["title", "text"]}, "type_ids": True, "max_length": 7}
    got = tokenized(tokenizer="bytes", prepend=1, append=2, **options)
    assert got["both"][0] == [1, *b"De\nA ", 2]
    assert got["both_type_ids"][0] == [0, 0, 0, 0, 1, 1, 1]


def test_eos_is_what_the_files_beside_a_tokenizer_say(reference):
    reference.backend_tokenizer.save("tokenizer.json")
    with pytest.raises(ConfigError, match=r'append is "eos", but no file beside'):
        tokenized(tokenizer="tokenizer.json", append="eos")
    with pytest.raises(ConfigError, match="no such token"):
        tokenized(tokenizer="tokenizer.json", append="<end>")
    write("tokenizer_config.json", json.dumps({"eos_token": {"content": "[MASK]"}}))
    got = tokenized(tokenizer=".", fields="title", append="eos")
    assert got["title"][2] == [101, 102, reference.mask_token_id]


@pytest.mark.parametrize("cached", [{}, {"cache": {"key": "lists"}}])
def test_lists_of_texts_keep_their_form_whatever_their_lengths(cached):
    source = Arrays(q=["q", "r", "s"], texts=[["ab", "c"], [], ["d"]])
    tokenize = {
        "tokenize": {"tokenizer": "bytes", "fields": "texts", "pairs": {"both": ["q", "texts"]}}
    }
    (batch,) = loader_of(source, tokenize | cached)
    assert [[bytes(ids.tolist()) for ids in own] for own in batch["both"]] == [
        [b"q\nab", b"q\nc"],
        [],
        [b"s\nd"],
    ]
    padded = tokenize | cached | {"pad": {"value": {"texts": -1}}}
    (batch,) = loader_of(source, padded)
    none = [-1, -1]
    assert batch["texts"].tolist() == [[[97, 98], [99, -1]], [none, none], [[100, -1], none]]
    assert torch.equal(batch["texts_mask"], batch["texts"] >= 0)
    shapes = [each["texts_mask"].shape for each in loader_of(source, padded, batch_size=1)]
    assert shapes == [(1, 2, 2), (1, 0, 0), (1, 1, 1)]


@pytest.mark.parametrize(
    ("odd", "message"),
    [("c", "str, not a list"), (["c", None], "other items"), (["c", "\ud800"], "surrogate")],
)
def test_a_list_with_something_else_is_a_bad_sample(odd, message):
    transforms = {"tokenize": {"tokenizer": "bytes", "fields": "t"}}
    with pytest.raises(DataError, match=f"Sample 1: .*{message}"):
        list(loader_of(Arrays(t=[["a", "b"], odd]), transforms))
