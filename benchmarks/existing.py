"""A Dataset that people already have, given to Pipelines as it is and to DataLoader."""

from functools import partial
from typing import Any

import torch

import pipelines
from benchmarks.harness import OURS, Bench, Opener, Result, require_same, steady_race
from benchmarks.peers import torch_loader

BATCH_SIZE = 256


class _Pairs(torch.utils.data.Dataset):
    """Next to no work of its own, so that the loaders' costs show."""

    def __init__(self, count: int) -> None:
        self.rows = torch.arange(count * 128).reshape(count, 128)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Any:
        return self.rows[index], index


def _delivered(opener: Opener) -> list[int]:
    with opener() as loader:
        return sorted(total for x, y in loader for total in (x.sum(1) + y).tolist())


def run(bench: Bench) -> list[Result]:
    dataset = _Pairs(bench.count(100_000, 600))

    def ours(workers: int) -> Any:
        options = {"batch_size": BATCH_SIZE, "shuffle": True, "workers": workers}
        return pipelines.build({"loader": options}, source=dataset)

    def theirs(workers: int) -> Any:
        return torch_loader(dataset, BATCH_SIZE, workers)

    results = []
    for workers in (0, 2):
        job, openers = f"An existing Dataset, {workers} workers", {OURS: ours, "DataLoader": theirs}
        require_same(
            job, {name: _delivered(partial(each, workers)) for name, each in openers.items()}
        )
        settings = {name: {"": partial(each, workers)} for name, each in openers.items()}
        results.append(steady_race(job, settings, lambda batch: len(batch[1]), [], bench))
    return results
