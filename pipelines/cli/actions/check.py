"""The `check` action."""

import sys
from dataclasses import dataclass
from typing import Any

from pipelines.components.registry import ACTIONS
from pipelines.core.errors import counted, printable
from pipelines.core.progress import Bar, fitted
from pipelines.diagnostics.checking import DataCheck


@ACTIONS.add("check")
@dataclass(frozen=True)
class CheckAction:
    """Reads and transforms every sample of the split, and lists the bad ones.

    It runs in the workers, and prints a line for each sample that fails, holds NaN or infinity
    after the transforms, does not fit the token budget or packing, or differs in shape from most
    others. If no shape has a majority, one line says so. It exits with 1 if it finds any. Guesses
    about the data are listed too, but are no faults.

    - Files that cannot be indexed end the check. All such npy, Parquet, HDF5 and tar files are
      named at once, but only the first such table.
    - A collate function is called in place of comparing shapes, except with `loader.pack`. With
      `loader.group_by` it does neither.
    """

    def __call__(self, config: dict[str, Any]) -> int:
        faults, count = DataCheck(config), 0
        for fault in faults:
            Bar.write(fitted(printable(fault), sys.stdout), file=sys.stdout)
            count += 1
        for doubt in faults.doubts:
            print(fitted(printable(f"Doubt: {doubt}"), sys.stdout))
        found = counted(count, "fault") if count else "No faults"
        doubts = f", and {counted(len(faults.doubts), 'doubt')}" if faults.doubts else ""
        print(f"{found} in {counted(faults.samples, 'sample')}{doubts}.")
        return 1 if count else 0
