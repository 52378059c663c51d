"""What separate machines fetch together in an epoch. Each has a cache of its own."""

import os
from functools import partial
from pathlib import Path

from benchmarks.harness import log
from benchmarks.stores.arrays import FILE_BYTES, FILES, row_files
from benchmarks.stores.setting import Setting, apart

COUNTS = 2, 3, 8, 64
GLOBAL_BATCH = 256
VALUE_BYTES, ROWS_A_GROUP = 2048, 256


def _parquet_files(setting: Setting) -> tuple[Path, int]:
    rows = setting.bench.count(FILE_BYTES // VALUE_BYTES, 4)

    def write(folder: Path) -> None:
        import pyarrow
        import pyarrow.parquet

        for number in range(FILES):
            # Random, or the server would compress it, and unpack megabytes for each request.
            table = pyarrow.table({"data": [os.urandom(VALUE_BYTES) for _ in range(rows)]})
            path = folder / f"{number}.parquet"
            pyarrow.parquet.write_table(
                table, path, ROWS_A_GROUP, compression="none", write_statistics=False
            )

    return setting.bench.folder("parquet", lambda to: apart(partial(write, to))), FILES * rows


def _ratios(setting: Setting, source: str, folder: Path, samples: int) -> list[str]:
    job = [f"source={source}", f"source.path={setting.uploaded(folder)}"]
    job += ["loader.shuffle=true", "loader.shuffle_block=auto"]

    def fetched(rank: int, count: int) -> tuple[int, int]:
        place = f"sharding.rank={rank}", f"sharding.world_size={count}"
        with setting.ours(*job, *place, f"loader.batch_size={-(-GLOBAL_BATCH // count)}") as loader:
            delivered = sum(len(next(iter(batch.values()))) for batch in loader)
            return delivered, loader.stats()["bytes_fetched"]

    ratios, size = [], sum(path.stat().st_size for path in folder.glob(f"*.{source}"))
    for count in COUNTS:
        each = [setting.cold(partial(fetched, rank, count)) for rank in range(count)]
        delivered, total = map(sum, zip(*each, strict=True))
        assert delivered == samples
        ratios.append(f"{total / size:.2f}")
        log(f"{source} on {count} machines: {ratios[-1]}")
    return ratios


def run(setting: Setting) -> str:
    rows = [
        ["Fetched over the data, by machines", *map(str, COUNTS)],
        ["---", *["--:"] * len(COUNTS)],
        ["npy", *_ratios(setting, "npy", *row_files(setting, 512))],
        ["Parquet", *_ratios(setting, "parquet", *_parquet_files(setting))],
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
