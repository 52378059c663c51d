"""Times loader.mode=ray on a cluster on this machine: the trainer's node, and two for actors."""

import argparse
import logging
import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

import pipelines
from benchmarks import arrays, pictures, report
from benchmarks.harness import OURS, Batches, Bench, Result, log, repeating, steady_race
from benchmarks.photos import paths_in, photos
from tests.support.ray_cluster import ray_cluster

_ON_ACTORS = "loader.mode=ray", "loader.workers=2"
_PASSES_AT_ONCE = 8
"""For Ray Data, whose every pass has a start of its own."""
_BATCHES = {
    "8 x 2,048 tokens": ((8, 2048), np.int64),
    "32 pictures of 224, uint8": ((32, 224, 224, 3), np.uint8),
    "32 pictures of 224, float32": ((32, 3, 224, 224), np.float32),
    "256 pictures of 224, uint8": ((256, 224, 224, 3), np.uint8),
}


@contextmanager
def _started(loader: Any) -> Iterator[Batches]:
    """With all its actors, since a pass would begin with the first."""
    with loader:
        loader._executor.start_actors()
        yield loader


def waiting(bench: Bench) -> list[Result]:
    """Each batch of 32 waits 48 ms."""
    source = "source=synthetic", "source.size=1000000", "source.delay=0.0015"

    def actors(count: int) -> Any:
        options = "loader.mode=ray", f"loader.workers={count}", "loader.ray.num_cpus=0.25"
        return _started(bench.loader(*source, *options))

    openers = {OURS: {"8 actors": partial(actors, 8)}, "1 actor": {"": partial(actors, 1)}}
    return [steady_race("A source that waits", openers, lambda b: len(b["value"]), [], bench)]


def rows(bench: Bench) -> list[Result]:
    """There is nothing to decode, so a cluster can only add its own cost."""
    folder = arrays.short_rows(bench)
    own = arrays.arguments(folder, 256)
    openers = {
        OURS: {"2 actors": lambda: _started(bench.loader(*own, *_ON_ACTORS))},
        "mode=auto": {"": partial(bench.loader, *own)},
    }
    return [steady_race("npy pairs, 512 B rows", openers, arrays.size, folder, bench)]


def _ray_data(paths: list[str], centred: bool, as_bytes: bool, reads_itself: bool) -> Iterator[Any]:
    import ray.data
    from torchvision.io import ImageReadMode, decode_image

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    transform = pictures.scaled_and_cropped(centred, as_bytes)
    paths = paths if centred else np.random.permutation(paths * _PASSES_AT_ONCE).tolist()

    def transformed(row: dict[str, Any]) -> dict[str, Any]:
        image = transform(torch.from_numpy(row["image"]).permute(2, 0, 1))
        return {"image": image.numpy(), "label": int(Path(row["path"]).parent.name)}

    def decoded(batch: dict[str, Any]) -> dict[str, Any]:
        images = [transform(decode_image(path, ImageReadMode.RGB)) for path in batch["item"]]
        labels = [int(Path(path).parent.name) for path in batch["item"]]
        return {"image": torch.stack(images).numpy(), "label": np.array(labels)}

    size, blocks = pictures.BATCH_SIZE, max(1, len(paths) // (4 * pictures.BATCH_SIZE))
    if reads_itself:
        data = ray.data.read_images(
            paths, mode="RGB", include_paths=True, override_num_blocks=blocks
        )
        data = data.map(transformed)
    else:
        data = ray.data.from_items(paths, override_num_blocks=blocks)
        data = data.map_batches(decoded, batch_size=size)
    yield from data.iter_torch_batches(batch_size=size)


def jpegs(bench: Bench, as_bytes: bool = False) -> list[Result]:
    folder = photos(bench)

    def openers(centred: bool) -> dict[str, Any]:
        own = [*pictures.arguments(folder), f"split={'test' if centred else 'train'}"]
        if as_bytes:
            own.append("transforms.to_tensor=null")
        theirs = partial(_ray_data, paths_in(folder), centred, as_bytes)
        return {
            OURS: {"2 actors": lambda: _started(bench.loader(*own, *_ON_ACTORS))},
            "2 local processes": {
                "": partial(bench.loader, *own, "loader.mode=process", "loader.workers=2")
            },
            "Ray Data": {
                "torchvision's decoder": partial(repeating, partial(theirs, False)),
                "read_images": partial(repeating, partial(theirs, True)),
            },
        }

    job = "JPEG, scale, crop, uint8" if as_bytes else "JPEG, scale, crop"
    pictures.require_like_pictures(job, openers(centred=True))
    return [steady_race(job, openers(centred=False), pictures.size, folder, bench)]


def _cpu_seconds(*pids: int) -> float:
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split() for pid in pids)
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def _cost_of(bench: Bench, shape: tuple[int, ...], dtype: Any, raylet: int) -> list[float]:
    """Milliseconds of CPU for each batch: of the loop's thread, its process, and its node's Ray."""

    def collate(samples: list[Any]) -> Any:
        return {"values": np.ones(shape, dtype)}

    def clocks() -> Any:
        return np.array([time.thread_time(), time.process_time(), _cpu_seconds(raylet)])

    config = {"source": {"type": "synthetic", "size": 10**9}, "loader": {"progress": False}}
    with _started(pipelines.build(config, *_ON_ACTORS, collate=collate)) as loader:
        batches, costs = iter(loader), []
        sum(1 for _ in islice(batches, 10))
        for _ in range(bench.rounds):
            count, before, end = 0, clocks(), time.perf_counter() + bench.seconds / 2
            while not count or time.perf_counter() < end:
                count += next(batches)["values"].flags.writeable
            costs.append((clocks() - before) * 1000 / count)
    return list(map(statistics.median, zip(*costs, strict=True)))


def trainers_cost(bench: Bench, raylet: int) -> str:
    lines = ["| Batch | MB | Loop's thread | Trainer's process | Ray on its node |"]
    lines.append("|---|--:|--:|--:|--:|")
    for name, (shape, dtype) in _BATCHES.items():
        costs = " | ".join(f"{each:.1f} ms" for each in _cost_of(bench, shape, dtype, raylet))
        lines.append(f"| {name} | {np.empty(shape, dtype).nbytes / 1e6:.1f} | {costs} |")
    return "\n".join(lines)


def main() -> None:
    races = {
        "waiting": waiting,
        "rows": rows,
        "jpeg": jpegs,
        "jpeg-uint8": partial(jpegs, as_bytes=True),
    }
    parser = argparse.ArgumentParser("python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=[*races, "cost"], default=[*races, "cost"])
    parser.add_argument("--scratch", type=Path, help="keeps the data; default: a temporary folder")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of the data")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=5.0, help="the length of one timing")
    parser.add_argument("--one-node", action="store_true", help="the actors share the trainer's")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The given NumPy array")

    with (
        tempfile.TemporaryDirectory(prefix="pipelines-benchmarks-") as temporary,
        ray_cluster(store_bytes=1 << 30, head_cpus=2 if options.one_node else 0) as cluster,
    ):
        import ray

        for name in () if options.one_node else "ab":
            cluster.add(name)
        ray.init(cluster.address, logging_level="warning", log_to_driver=False)
        scratch = (options.scratch or Path(temporary)).resolve()
        bench, results = Bench(scratch, options.scale, options.rounds, options.seconds), []
        for job in filter(races.__contains__, options.jobs):
            results += (finished := races[job](bench))
            log(report.table(finished))
        if results:
            print(report.table(results), end="\n\n")
        if "cost" in options.jobs:
            print(trainers_cost(bench, cluster.head_raylet))


if __name__ == "__main__":
    main()
