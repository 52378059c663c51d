"""Writes the benchmarks' data."""

import io
import os
from itertools import cycle, islice
from pathlib import Path

import numpy as np


def write_pairs(folder: Path, files: int, rows: int, width: int) -> None:
    """Each row starts with its sample number."""
    rng = np.random.default_rng(0)
    for side in ("source", "target"):
        (folder / "train" / side).mkdir(parents=True, exist_ok=True)
        start = 0
        for number in range(files):
            count = rows + number % 7 * (rows // 100)
            tokens = rng.integers(0, 32_000, (count, width), np.int32)
            tokens[:, 0] = np.arange(start, start + count)
            np.save(folder / "train" / side / f"{number}.pt.npy", tokens)
            start += count


def write_sparse_arrays(folder: Path, files: int, file_bytes: int) -> None:
    """Files of 512-byte rows that take no room beyond their headers."""
    header = io.BytesIO()
    fields = {"descr": "<i4", "fortran_order": False, "shape": (file_bytes // 512, 128)}
    np.lib.format.write_array_header_1_0(header, fields)
    for number in range(files):
        with open(folder / f"{number}.npy", "wb") as file:
            file.write(header.getvalue())
            file.truncate(header.tell() + file_bytes)


def write_small_arrays(folder: Path, files: int, rows: int) -> None:
    for number in range(files):
        numbers = np.arange(number * rows, (number + 1) * rows, dtype=np.int32)
        np.save(folder / f"{number}.npy", numbers[:, None].repeat(128, axis=1))


def write_passages(folder: Path, rows: int) -> None:
    """Passages of 100 Hangul words. One in five has quotes in it, and so is CSV-quoted."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 6, 20_000)
    words = np.array(["".join(map(chr, rng.integers(0xAC00, 0xD7A4, n))) for n in lengths], object)

    def passage(number: int) -> str:
        chosen = words[rng.integers(len(words), size=100)].tolist()
        if number % 5:
            return f"{' '.join(chosen)}\t{chosen[0]}"
        chosen[50] = f'""{chosen[50]}""'
        return f'"{" ".join(chosen)}"\t{chosen[0]}'

    with open(folder / "passages.tsv", "w", encoding="utf-8", newline="") as file:
        file.write("id\ttext\ttitle\n")
        for number, cells in enumerate(islice(cycle(map(passage, range(500_000))), rows)):
            file.write(f"{number}\t{cells}\n")


def evict(folder: Path) -> None:
    """Drops a folder's files from the page cache."""
    os.sync()
    for path in folder.rglob("*.npy"):
        descriptor = os.open(path, os.O_RDONLY)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(descriptor)
