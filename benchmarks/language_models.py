"""Token files beside nanoGPT's way of reading them, and packing short and long documents."""

import json
import shutil
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch

from benchmarks.harness import OURS, Bench, Opener, Result, repeating, require_same, steady_race

WINDOW, WIDTH = 1024, 2048


def _write_tokens(bench: Bench, folder: Path) -> None:
    count = bench.count(200_000, 100) * WINDOW + 1
    np.random.default_rng(0).integers(0, 50_257, count, np.uint16).tofile(folder / "train.bin")


def _starts(path: Path, batch_size: int) -> tuple[torch.Tensor, ...]:
    return (torch.randperm((path.stat().st_size // 2 - 1) // WINDOW) * WINDOW).split(batch_size)


def _stacked(data: np.ndarray, starts: Any) -> torch.Tensor:
    return torch.stack([torch.from_numpy(data[n : n + WINDOW].astype(np.int64)) for n in starts])


def _as_nanogpt(path: Path, batch_size: int) -> Iterator[dict[str, torch.Tensor]]:
    """It maps the file for each batch, and slices inputs and targets at a tensor of offsets."""
    for starts in _starts(path, batch_size):
        data = np.memmap(path, np.uint16, "r")
        yield {"input_ids": _stacked(data, starts), "labels": _stacked(data, starts + 1)}


def _hand_tuned(path: Path, batch_size: int) -> Iterator[dict[str, torch.Tensor]]:
    data = np.memmap(path, np.uint16, "r")
    for starts in _starts(path, batch_size):
        ids = _stacked(data, starts.tolist())
        yield {"input_ids": ids, "labels": ids.clone()}


def _delivered(opener: Opener) -> list[int]:
    with opener() as loader:
        return sorted(hash(row.tobytes()) for each in loader for row in each["input_ids"].numpy())


def run_token_files(bench: Bench) -> list[Result]:
    path, results = bench.folder("token-file", partial(_write_tokens, bench)) / "train.bin", []
    source = ["source=tokens", f"source.path={path}", "source.dtype=uint16"]
    source += [f"source.window={WINDOW}", "loader.shuffle=true", "collate.type=causal_lm"]
    for size in (12, 64):  # nanoGPT's for GPT-2, and a large one
        job = f"Token windows, batches of {size}"
        ours = partial(bench.loader, *source, f"loader.batch_size={size}")
        contenders: dict[str, Opener] = {
            OURS: ours,
            "nanoGPT's slicing": partial(repeating, partial(_as_nanogpt, path, size)),
            "slicing, hand-tuned": partial(repeating, partial(_hand_tuned, path, size)),
        }
        require_same(job, {name: _delivered(each) for name, each in contenders.items()})
        openers = {name: {"": each} for name, each in contenders.items()}
        results.append(steady_race(job, openers, lambda b: len(b["input_ids"]), path, bench))
    return results


def _write_documents(bench: Bench, folder: Path) -> None:
    """One text of made-up words, cut in three ways, and a tokenizer trained on it."""
    rng = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = np.array(["".join(rng.choice(letters, n)) for n in rng.integers(2, 9, 20_000)])
    size = bench.count(50_000_000, 300_000)
    text = " ".join(words[rng.zipf(1.1, size // 4) % len(words)])[:size]
    for name, length in _lengths(size).items():
        lines = (json.dumps({"text": text[at : at + length]}) for at in range(0, size, length))
        (folder / f"{name}.jsonl").write_text("\n".join(lines))
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([text[:1_000_000]], show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))


def _lengths(size: int) -> dict[str, int]:
    return {"short": 2000, "long": 200_000, "one": size}


def packing(bench: Bench) -> str:
    folder = bench.folder("documents", partial(_write_documents, bench))
    lines = [
        "| Characters a document | Start, s | First epoch, s | Second epoch, s |",
        "|--:|--:|--:|--:|",
    ]
    size = bench.count(50_000_000, 300_000)
    for name, length in _lengths(size).items():
        shutil.rmtree(bench.scratch / "cache", ignore_errors=True)
        times = [time.perf_counter()]
        loader: Any = bench.loader(
            "source=jsonl",
            f"source.path={folder / name}.jsonl",
            f"transforms.tokenize.tokenizer={folder / 'tokenizer.json'}",
            "collate.type=causal_lm",
            f"loader.pack={WIDTH}",
            "loader.batch_size=8",
            "loader.shuffle=true",
        )
        with loader:
            times.append(time.perf_counter())
            for _ in range(2):
                sum(1 for _ in loader)
                times.append(time.perf_counter())
        lines.append(f"| {length:,} | {' | '.join(f'{each:.1f}' for each in np.diff(times))} |")
    return "\n".join(lines)
