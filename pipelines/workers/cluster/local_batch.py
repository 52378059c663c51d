"""Makes a loader's first batch on this machine too, to see that users' code gives the same there.

An actor imports modules and builds components afresh, so it lacks what the program has set since.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pipelines.batch.job import Job
from pipelines.core.columns import digest
from pipelines.core.errors import ConfigError, DataError, listed
from pipelines.core.progress import notice
from pipelines.core.steps import Step
from pipelines.workers.processes import ProcessPool

_SECONDS_TO_WAIT = 10.0


class LocalBatch:
    """In a forked process, so that a Dataset opens no file in the trainer's."""

    def __init__(self, job: Job, step: Step) -> None:
        self.step, self._pool = step, ProcessPool(_Digesting(job), 1)
        self._pool.submit(step)

    def tell_if_unlike(self, batch: Any, node: str | None) -> None:
        """It is no error, since code may well be random in a way of its own."""
        ours: dict[str, str] = {}
        with suppress(ConfigError, DataError):
            if self._pool.wait(_SECONDS_TO_WAIT):
                ours = self._pool.take()
        theirs = _digests(batch) if ours else {}
        if unlike := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
            notice(
                f"The first batch from the Ray node {node} differs from the one that this machine "
                f"makes, in {listed(unlike)}. If a Dataset's order differs, samples are repeated "
                "and lost.\nActors import your modules and build the config's components afresh, "
                "so they lack any state set since, and this process's variables. Keep such state "
                "in an object that you give to build(). If it is meant, pass "
                "loader.ray.compare=false.",
                any_rank=True,
            )

    def close(self) -> None:
        self._pool.close(patient=False)


class _Digesting:
    def __init__(self, job: Job) -> None:
        self._job, self.name_batch = job, job.name_batch

    def __call__(self, step: Step) -> dict[str, str]:
        try:
            return _digests(self._job(step))
        except BaseException:  # the code may need what only the nodes have
            return {}


def _digests(batch: Any) -> dict[str, str]:
    if isinstance(batch, Mapping):
        return {f'"{name}"': digest(value) for name, value in batch.items()}
    return {"its values": digest(batch)}
