"""What the jobs share of their peers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import datasets
import grain
from absl import flags
from torch.utils.data import DataLoader, IterableDataset

from benchmarks.harness import Batches, repeating

datasets.disable_progress_bars()
flags.FLAGS.mark_as_parsed()  # Grain expects an absl application around it


def unchanged(batch: Any) -> Any:
    return batch


@contextmanager
def torch_loader(
    dataset: Any,
    batch_size: int,
    workers: int,
    collated: bool = False,
    collate: Callable[[Any], Any] | None = None,
) -> Iterator[Batches]:
    loader = DataLoader(
        dataset,
        batch_size,
        shuffle=not isinstance(dataset, IterableDataset),
        num_workers=workers,
        persistent_workers=workers > 0,
        collate_fn=unchanged if collated else collate,
    )
    try:
        yield loader
    finally:
        if loader._iterator is not None:
            loader._iterator._shutdown_workers()


@contextmanager
def grain_loader(source: Any, batch_size: int, threads: int) -> Iterator[Batches]:
    """Batches are made inside the threads, which is faster than batching after them."""
    batches = grain.MapDataset.source(source).shuffle(seed=0).batch(batch_size)
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    with _closing_each(lambda: iter(batches.to_iter_dataset(options))) as passes:
        yield passes


@contextmanager
def _closing_each(start: Callable[[], Any]) -> Iterator[Batches]:
    started: list[Any] = []

    def make() -> Any:
        started.append(start())
        return started[-1]

    with repeating(make) as passes:
        yield passes
    for iterator in started:
        iterator.close()


def hugging_face_batches(dataset: Any, batch_size: int) -> Any:
    shuffled = dataset.shuffle(seed=0, keep_in_memory=True)
    return repeating(lambda: shuffled.iter(batch_size))
