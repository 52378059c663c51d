"""Time and memory for each job, and for sparse files standing in for 100 TB."""

import json
import shutil
import subprocess
import sys

from benchmarks import data, modes
from benchmarks.harness import Bench, warm


def run(bench: Bench) -> str:
    files = round(100_000 * min(1, bench.scale))
    sparse = bench.folder("sparse", lambda folder: data.write_sparse_arrays(folder, files, 10**9))
    jobs = {name: arguments for name, (arguments, _) in modes.jobs(bench).items()}
    jobs["npy, 512 B rows, 8 processes"] = [*jobs["npy, 512 B rows"], "loader.mode=process"]
    jobs[f"{files:,} sparse files of 1 GB"] = [
        *("source=npy", f"source.path={sparse}", "loader.shuffle=true", "loader.batch_size=256")
    ]
    lines = ["| Job | First batch, s | Samples/s | MB early | MB late |", "|---|--:|--:|--:|--:|"]
    for name, arguments in jobs.items():
        shutil.rmtree(bench.scratch / "cache/index", ignore_errors=True)
        if "sparse" not in name:
            warm(modes.files_of(arguments))
        common = [
            f"cache_dir={bench.scratch / 'cache'}",
            "loader.progress=false",
            "loader.workers=8",
        ]
        command = [sys.executable, "-m", "benchmarks.footprint", str(2 * bench.seconds), *common]
        got = json.loads(
            subprocess.run([*command, *arguments], stdout=subprocess.PIPE, check=True).stdout
        )
        figures = (
            f"{got['first']:.1f} | {got['rate']:,.0f} | {got['early']:.0f} | {got['late']:.0f}"
        )
        lines.append(f"| {name} | {figures} |")
    return "\n".join(lines)
