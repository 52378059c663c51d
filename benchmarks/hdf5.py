"""Shuffled rows of an HDF5 file, beside h5py in a DataLoader."""

from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from benchmarks.harness import OURS, WORKERS, Bench, Opener, Result, require_same, steady_race
from benchmarks.peers import torch_loader

_BATCH_SIZE = 256
_LAYOUTS = {"contiguous": None, "in chunks": 256}


def _write(rows: int, chunk_rows: int | None, folder: Path) -> None:
    values = {"x": np.random.default_rng(0).random((rows, 128), np.float32), "y": np.arange(rows)}
    with h5py.File(folder / "rows.h5", "w") as file:
        for name, each in values.items():
            chunks = chunk_rows and (chunk_rows, *each.shape[1:])
            file.create_dataset(name, data=each, chunks=chunks)


class _PerSample:
    """Each worker opens the file at its first sample, as h5py advises."""

    def __init__(self, path: Path, rows: int) -> None:
        self._path, self._rows, self._datasets = path, rows, {}

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, index: Any) -> dict[str, Any]:
        self._datasets = self._datasets or dict(h5py.File(self._path, rdcc_nbytes=0))
        return {name: dataset[index] for name, dataset in self._datasets.items()}


class _PerBatch(_PerSample):
    def __getitems__(self, indices: list[int]) -> dict[str, Any]:
        return self[np.sort(indices)]


def _delivered(opener: Opener) -> bytes:
    with opener() as loader:
        table = np.concatenate([np.column_stack([b["y"], b["x"][:, ::32]]) for b in loader])
    return table[np.argsort(table[:, 0])].tobytes()


def _race(layout: str, bench: Bench) -> Result:
    job, rows = f"HDF5 rows of 520 B, {layout}", bench.count(500_000, 600)
    write = partial(_write, rows, _LAYOUTS[layout])
    path = bench.folder(f"hdf5-{layout.split()[-1]}", write) / "rows.h5"

    def peer(kind: type[_PerSample], workers: int) -> Any:
        return torch_loader(kind(path, rows), _BATCH_SIZE, workers, kind is _PerBatch)

    options = f"loader.batch_size={_BATCH_SIZE}", "loader.shuffle=true"
    openers: dict[str, dict[str, Opener]] = {
        OURS: {"": partial(bench.loader, "source=hdf5", f"source.path={path}", *options)},
        "h5py in a DataLoader": {
            f"{how}, {workers} workers": partial(peer, kind, workers)
            for how, kind in (("by sample", _PerSample), ("by batch", _PerBatch))
            for workers in (WORKERS, 0)
        },
    }
    checked = {OURS: openers[OURS][""]} | {
        kind.__name__: partial(peer, kind, WORKERS) for kind in (_PerSample, _PerBatch)
    }
    require_same(job, {name: _delivered(opener) for name, opener in checked.items()})
    return steady_race(job, openers, lambda batch: len(batch["y"]), path, bench)


def run(bench: Bench) -> list[Result]:
    return [_race(layout, bench) for layout in _LAYOUTS]
