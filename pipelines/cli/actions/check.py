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
    """Reads and transforms every sample, and lists all that are bad or hold NaN or infinity."""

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
