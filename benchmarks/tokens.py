"""Tokenised, token-budget batches beside Hugging Face datasets, and planning 20 million lengths."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch

import pipelines
from benchmarks import tables
from benchmarks.harness import (
    OURS,
    Bench,
    Opener,
    Result,
    race,
    repeating,
    require_same,
    steady_race,
    time_to_first_batch,
)

MAX_TOKENS = 16_384


def _write(bench: Bench, folder: Path) -> None:
    """Passages cut to between 5 and 100 words, and a tokenizer trained on them."""
    rng = np.random.default_rng(0)
    with open(tables.passages(bench), encoding="utf-8") as passages:
        rows = islice(passages, 1, 1 + bench.count(100_000, 300))
        words = (row.split("\t")[1].replace('"', "").split() for row in rows)
        texts = [" ".join(each[: rng.integers(5, 101)]) for each in words]
    (folder / "texts.tsv").write_text("\n".join(["text", *texts]), encoding="utf-8")
    tokenizer = tokenizers.BertWordPieceTokenizer(lowercase=False, handle_chinese_chars=False)
    tokenizer.train_from_iterator(texts[:5000], show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))


def _mapped(folder: Path, arrow: Path) -> Any:
    """What its users do: tokenise once with `map`, and keep each length."""
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))

    def tokenize(texts: list[str]) -> dict[str, Any]:
        ids = [each.ids for each in tokenizer.encode_batch_fast(texts)]
        return {"ids": ids, "length": list(map(len, ids))}

    dataset = tables.convert(folder / "texts.tsv", ("text",), arrow)
    options = {"input_columns": "text", "remove_columns": "text", "num_proc": 2}
    return dataset.map(tokenize, batched=True, **options).with_format("numpy")


def _their_batches(dataset: Any) -> Iterator[dict[str, torch.Tensor]]:
    """It has no token budget, so this is the usual sampler: sort, cut, shuffle, pad."""
    lengths, rng = dataset.data["length"].to_numpy(), np.random.default_rng()
    order, batches = np.lexsort((rng.random(len(lengths)), -lengths)), []
    while len(order):
        batch, order = np.split(order, [MAX_TOKENS // lengths[order[0]]])
        batches.append(batch)
    for number in rng.permutation(len(batches)):
        own = lengths[batches[number]]
        mask = np.arange(own.max()) < own[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(dataset[batches[number]]["ids"])
        yield {"text": torch.from_numpy(ids), "text_mask": torch.from_numpy(mask)}


def _delivered(opener: Opener) -> list[int]:
    with opener() as loader:
        rows = (zip(b["text"].numpy(), b["text_mask"].numpy(), strict=True) for b in loader)
        return sorted(hash(ids[mask].tobytes()) for each in rows for ids, mask in each)


def run(bench: Bench) -> list[Result]:
    folder = bench.folder("texts", partial(_write, bench))
    arrow, cache = bench.scratch / "texts-as-arrow", bench.scratch / "cache"
    source = ["source=tsv", f"source.path={folder / 'texts.tsv'}", "loader.shuffle=true"]
    source += [f"transforms.tokenize.tokenizer={folder / 'tokenizer.json'}"]
    budget = ["transforms.pad.value=0", f"loader.max_tokens={MAX_TOKENS}"]
    plain = partial(bench.loader, *source, *budget)
    cached = partial(bench.loader, *source, "transforms.cache.max_gb=10", *budget)

    def our_first_batch() -> None:
        with cached() as loader:
            next(iter(loader))

    first = {
        OURS: {"cache step": time_to_first_batch(our_first_batch, folder, cache)},
        "Hugging Face": {
            "map": time_to_first_batch(partial(_mapped, folder, arrow), folder, arrow)
        },
    }
    results = [race("Token budget, first batch", first, bench, unit="s")]
    theirs = partial(repeating, partial(_their_batches, _mapped(folder, arrow)))
    for setting, ours in (("cache step", cached), ("tokenised anew", plain)):
        job = f"Token budget, {setting}"
        require_same(job, {OURS: _delivered(ours), "Hugging Face": _delivered(theirs)})
        openers = {OURS: {"": ours}, "Hugging Face": {"after map": theirs}}
        results.append(steady_race(job, openers, tables.size, [folder, arrow, cache], bench))
    return results


class _Lengths:
    def __init__(self, count: int) -> None:
        drawn = np.random.default_rng(0).lognormal(3.5, 0.8, count)
        self._lengths = np.clip(drawn, 1, 4096).astype(np.int64)

    def __len__(self) -> int:
        return len(self._lengths)

    def lengths(self, field: str) -> np.ndarray:
        return self._lengths

    def read(self, indices: np.ndarray) -> dict[str, Any]:
        return {"ids": [np.ones(length, np.int64) for length in self._lengths[indices]]}


def planning(bench: Bench) -> str:
    source = _Lengths(bench.count(20_000_000, 1000))
    lines = [
        f"| {len(source):,} lengths | First batch, s | Next epoch, s | Resume, s |",
        "|---|--:|--:|--:|",
    ]
    for option, transforms in (("max_tokens", {"pad": {}}), ("pack", {})):
        options = {option: 4096, "length_of": "ids", "shuffle": True, "workers": 0}
        build = partial(
            pipelines.build, {"transforms": transforms, "loader": options}, source=source
        )
        times = [time.perf_counter()]
        loader = build()
        for _ in range(2):
            next(iter(loader))
            times.append(time.perf_counter())
        loader.seek(7, len(loader) // 2)
        resumed = build()
        resumed.load_state_dict(loader.state_dict())
        next(iter(resumed))
        seconds = np.diff([*times, time.perf_counter()])
        lines.append(f"| `{option}` | {' | '.join(f'{each:.1f}' for each in seconds)} |")
    return "\n".join(lines)
