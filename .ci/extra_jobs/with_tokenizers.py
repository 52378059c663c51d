"""The dev tools keep tokenizers below 1.0, so this is where its newest release is tested."""

import json
from pathlib import Path

import pipelines

tokenizer = {
    "version": "1.0",
    "model": {
        "type": "WordLevel",
        "vocab": {"?": 0, "[": 1, "]": 2, "a": 3, "b": 4},
        "unk_token": "?",
    },
    "pre_tokenizer": {"type": "Whitespace"},
    "post_processor": {"type": "BertProcessing", "cls": ["[", 1], "sep": ["]", 2]},
    "truncation": {"max_length": 3, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
}
Path("tokenizer.json").write_text(json.dumps(tokenizer))
Path("rows.tsv").write_text("title\ttext\na\tb b b b b\nb\tc\n")
Path("job.yaml").write_text("""
source: {type: tsv, path: rows.tsv}
transforms:
  tokenize:
    tokenizer: tokenizer.json
    fields: text
    pairs: {both: [title, title]}
    max_length: 6
    type_ids: true
  cache: {}
  pad: {value: -1}
loader: {max_tokens: 12, length_of: text, workers: 1, mode: process, timeout: 60, progress: false}
""")

with pipelines.load("job.yaml") as loader:
    [batch] = loader
columns = [batch[name].tolist() for name in ("text", "both", "both_type_ids")]
rows = sorted(zip(*columns, strict=True))
assert rows == [
    ([1, 0, 2, -1, -1, -1], [1, 4, 2, 4, 2], [0, 0, 0, 1, 1]),
    ([1, 4, 4, 4, 4, 2], [1, 3, 2, 3, 2], [0, 0, 0, 1, 1]),
], rows

Path("tokenizer_config.json").write_text('{"eos_token": "?"}')
Path("long.txt").write_text("a b " * 200_000)
ends = "transforms.tokenize={tokenizer:tokenizer.json,append:eos,prepend:b}"
[batch] = pipelines.load("source=text", "source.path=long.txt", ends, "loader.progress=false")
assert batch["text"].tolist() == [[4, 1, *[3, 4] * 200_000, 2, 0]]
