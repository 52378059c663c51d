"""Says when to map files anew that are larger than memory, and are read in runs.

A mapping gives rows many times as fast as a read of each. But its page tables grow with all that
has been touched, and only its end frees them.
"""

from pipelines.core.protocols import Indices
from pipelines.storage.local.mappings import Mappings
from pipelines.system.memory import machine_memory, page_table_bytes

_READS_BETWEEN_LOOKS = 32
_MOST_PAGE_TABLE_BYTES = 16 << 20


class Renewal:
    def __init__(self, page_tables: int) -> None:
        self._least, self._reads = page_tables, 0

    @classmethod
    def if_needed(cls, sizes: Indices) -> "Renewal | None":
        page_tables = page_table_bytes() if sizes.sum() > machine_memory() else None
        return None if page_tables is None else cls(page_tables)

    def is_due(self, mappings: Mappings) -> bool:
        """Call it for each read. Once it has said yes, it takes the mappings for ended."""
        self._reads += 1
        if self._reads % _READS_BETWEEN_LOOKS:
            return False
        now = page_table_bytes() or 0
        self._least = min(self._least, now)
        has_grown = now - self._least >= _MOST_PAGE_TABLE_BYTES
        is_full = mappings.refused and mappings.mapped
        if not (has_grown or is_full):
            return False
        self._least = now
        return True
