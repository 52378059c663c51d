"""Times reading from SeaweedFS on loopback, behind a proxy that adds 30 ms to each request."""

import argparse
import os
import tempfile
import warnings
from contextlib import suppress
from importlib import import_module
from pathlib import Path

os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"  # or it asks the network for news

from benchmarks import report
from benchmarks.harness import Bench, log
from benchmarks.stores import arrays, machines, pictures
from benchmarks.stores.setting import serving

RACES = {
    "pictures": pictures.run,
    "rows": arrays.first_epochs,
    "second-epoch": arrays.second_epochs,
    "many-objects": arrays.many_objects,
}
TABLES = {"machines": machines.run, "memory": arrays.memory}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.stores", description=__doc__)
    everything = [*RACES, *TABLES]
    parser.add_argument("--jobs", nargs="+", choices=everything, default=everything)
    parser.add_argument("--scratch", type=Path, help="keeps the data; default: a temporary folder")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of the data")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "This DataLoader will create")
    for name in ("boto3", "litdata", "s3torchconnector", "streaming", "webdataset"):
        with suppress(ImportError):  # so that no peer is timed with its imports
            import_module(name)

    with tempfile.TemporaryDirectory(prefix="pipelines-benchmarks-") as temporary:
        scratch = (options.scratch or Path(temporary)).resolve()
        with serving(Bench(scratch, options.scale, options.rounds, seconds=0)) as setting:
            results = []
            for job in filter(RACES.__contains__, options.jobs):
                results += (finished := RACES[job](setting))
                log(report.table(finished))
            if results:
                print(report.table(results), end="\n\n")
            for job in filter(TABLES.__contains__, options.jobs):
                print(TABLES[job](setting), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
