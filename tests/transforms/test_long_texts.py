import argparse
from pathlib import Path

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from pipelines.transforms import encoders, long_texts
from pipelines.transforms.tokenizers_library import EarlierTokenizer
from tests.helpers import Arrays, column, loader_of

NAMES = ["openai-community/gpt2", "google-t5/t5-small", "google-bert/bert-base-uncased"]
TEXT = (
    Path(argparse.__file__).read_text()[:9000]
    + "한강이 흐른다。" * 300
    + " " * 1500
    + "7" * 1500
    + "a  b\n\n" * 400
)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("max_length", [None, 20])
def test_a_long_text_gives_the_same_ids_from_short_parts(name, max_length, monkeypatch):
    whole = Tokenizer.from_pretrained(name)
    whole.no_padding()
    whole.enable_truncation(max_length or 10**6)
    for module in (encoders, long_texts):
        monkeypatch.setattr(module, "PART_CHARACTERS", 600)
    sizes, encode = [], EarlierTokenizer.encode
    monkeypatch.setattr(
        EarlierTokenizer,
        "encode",
        lambda *given: sizes.extend(map(len, given[1])) or encode(*given),
    )
    texts, options = [TEXT, "short", TEXT[::-1]], {"tokenizer": name, "max_length": max_length}
    loader = loader_of(Arrays(text=texts), {"tokenize": options}, batch_size=1)
    assert column(loader, "text") == [whole.encode(text).ids for text in texts]
    assert max(sizes) < len(TEXT) / 2


@pytest.mark.parametrize("word", ["G", "GATT"])
def test_a_tokenizer_that_knows_no_english_keeps_its_special_tokens_in_place(monkeypatch, word):
    own = Tokenizer(models.WordLevel({"[": 0, "]": 1, word: 2}))
    own.pre_tokenizer = pre_tokenizers.Whitespace()
    own.post_processor = processors.BertProcessing(("]", 1), ("[", 0))
    own.save("tokenizer.json")
    monkeypatch.setattr(encoders, "PART_CHARACTERS", 600)
    monkeypatch.setattr(long_texts, "PART_CHARACTERS", 600)
    loader = loader_of(
        Arrays(text=[f"{word} " * 999]), {"tokenize": {"tokenizer": "tokenizer.json"}}
    )
    assert column(loader, "text") == [[0, *[2] * 999, 1]]
