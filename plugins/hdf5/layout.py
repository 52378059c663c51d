"""Where in its file the rows of a dataset lie."""

from itertools import product
from typing import Any

import numpy as np


def ranges_of(dataset: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Starts and stops. Values of varying length lie elsewhere, and are fetched when read."""
    if dataset.chunks:
        firsts = np.unique(rows // dataset.chunks[0]) * dataset.chunks[0]
        sides = zip(dataset.shape[1:], dataset.chunks[1:], strict=True)
        corners = product(firsts.tolist(), *(range(0, size, step) for size, step in sides))
        chunks = map(dataset.id.get_chunk_info_by_coord, corners)
        table = [(each.byte_offset, each.size) for each in chunks if each.size]
        starts, sizes = np.array(table, np.int64).reshape(-1, 2).T
        return starts, starts + sizes
    offset = dataset.id.get_offset()
    if offset is None:  # it was never written, or is so small that it lies in its header
        return rows[:0], rows[:0]
    row_bytes = dataset.id.get_storage_size() // len(dataset)
    return offset + rows * row_bytes, offset + (rows + 1) * row_bytes
