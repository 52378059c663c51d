"""Token files as their tools write them."""

import struct

import numpy as np

from tests.helpers import write


def ids(count, seed=0, vocabulary=50_000):
    return np.random.default_rng(seed).integers(1, vocabulary, count)


def documents(count, seed=0, longest=40):
    lengths = np.random.default_rng(seed).integers(1, longest, count)
    return [ids(length, seed + at).tolist() for at, length in enumerate(lengths)]


def write_bare(path, values, dtype="uint16"):
    return write(path, np.asarray(values, dtype).tobytes())


def write_llmc(path, values, dtype="uint16"):
    header = np.zeros(256, "<i4")
    header[:3] = *{"uint16": (20240520, 1), "uint32": (20240801, 7)}[dtype], len(values)
    return write(path, header.tobytes() + np.asarray(values, dtype).tobytes())


def write_megatron(prefix, documents):
    """tests/sources/tokens/test_megatron.py holds this to the bytes of Megatron's own writer."""
    lengths = np.array(list(map(len, documents)), "<i4")
    tables = lengths, 2 * (np.cumsum(lengths, dtype="<i8") - lengths), np.arange(len(lengths) + 1)
    header = struct.pack("<9sQBQQ", b"MMIDIDX", 1, 8, len(lengths), len(lengths) + 1)
    write(f"{prefix}.idx", header + b"".join(each.tobytes() for each in tables))
    return write_bare(f"{prefix}.bin", np.concatenate(documents))


def segments_in(batches):
    """The ids of each piece of a document, whose positions must count from 0."""
    found = []
    for batch in batches:
        for row, numbers, positions in zip(
            batch["input_ids"], batch["segment_ids"], batch["position_ids"], strict=True
        ):
            for number in range(1, int(numbers.max()) + 1):
                found.append(row[numbers == number].tolist())
                assert positions[numbers == number].tolist() == list(range(len(found[-1]))) != []
    return found


def cut(documents, window):
    """The pieces into which windows cut documents that lie end to end."""
    flat = np.concatenate(documents)
    stop = len(flat) // window * window
    edges = np.union1d(np.cumsum(list(map(len, documents))), np.arange(0, stop + 1, window))
    return [each.tolist() for each in np.split(flat[:stop], edges[edges < stop]) if len(each)]
