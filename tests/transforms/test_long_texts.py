import pytest
from tokenizers import Tokenizer

from pipelines.transforms import encoders, long_texts
from pipelines.transforms.tokenizers_library import EarlierTokenizer
from tests.helpers import ROOT, Arrays, column, loader_of

NAMES = ["openai-community/gpt2", "google-t5/t5-small", "google-bert/bert-base-uncased"]
TEXT = (
    (ROOT / "docs/text.md").read_text()[:9000]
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
