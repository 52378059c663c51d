"""Refuses, before anything is read, a plan whose tables cannot fit in memory."""

from pipelines.core.errors import ConfigError
from pipelines.system.memory import memory_limit

BYTES_FOR_A_SAMPLE = 40
"""The least that planning by lengths or by classes takes at its peak."""


def has_room_for(samples: int) -> bool:
    return samples * BYTES_FOR_A_SAMPLE <= memory_limit()


def require_room(option: str, samples: int, fix: str = "subset.limit") -> None:
    if not has_room_for(samples):
        # Half, since the data and the model need some too.
        fitting = int(float(f"{memory_limit() / 2 / BYTES_FOR_A_SAMPLE:.1g}"))
        raise ConfigError(
            f"{option} plans with every sample in memory: {samples:,} take "
            f"{samples * BYTES_FOR_A_SAMPLE / 1e9:,.0f} GB, and this process may use "
            f"{memory_limit() / 1e9:,.0f} GB.\nAbout {fitting:,} would fit. Keep that many with "
            f"{fix}, or leave {option} out."
        )
