"""Start-up time and private memory, each in a process of its own.

`python -m benchmarks.footprint SECONDS ARGUMENT...` prints one loader's figures as JSON.
"""

import json
import sys
import time
from pathlib import Path

import torch  # noqa: F401  (the baseline)


def private_mb() -> float:
    """Of this process and its children: anonymous and shared memory, and page tables.

    Memory that processes share counts once. Files in the page cache are the system's to drop.
    """
    children = Path("/proc/self/task").glob("*/children")
    pids = ["self", *(pid for path in children for pid in path.read_text().split())]
    lines = [
        line.split()
        for pid in pids
        for name in ("smaps_rollup", "status")
        for line in Path(f"/proc/{pid}/{name}").read_text().splitlines()
    ]
    return (
        sum(int(line[1]) for line in lines if line[0] in ("Pss_Anon:", "Pss_Shmem:", "VmPTE:"))
        / 1e3
    )


def main() -> None:
    baseline, started = private_mb(), time.perf_counter()
    import pipelines

    seconds, first, marks, samples = float(sys.argv[1]), 0.0, [], 0
    with pipelines.load(*sys.argv[2:], "loader.with_index=true") as loader:
        while len(marks) < 2:
            for batch in loader:
                first = first or time.perf_counter() - started
                samples += len(batch["_index"])
                if time.perf_counter() - started - first > seconds * (1, 4)[len(marks)]:
                    marks.append(private_mb() - baseline)
                    break
    rate = samples / (time.perf_counter() - started - first)
    print(json.dumps({"first": first, "rate": rate, "early": marks[0], "late": marks[1]}))


if __name__ == "__main__":
    main()
