"""What runs inside an actor."""

import io
import socket
import threading
from collections.abc import Callable, Hashable
from contextlib import redirect_stderr, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import ray

from pipelines.batch.job import Job
from pipelines.batch.prefetching import Prefetcher
from pipelines.components.own_code import original_path
from pipelines.core import global_generators
from pipelines.core.errors import ConfigError, DataError
from pipelines.core.protocols import Indices
from pipelines.storage.remote.bookings import Booking, Bookings
from pipelines.workers.cluster.failures import lacks_a_package, missing_files, unfit_node
from pipelines.workers.cluster.pickling import Pickled, SharedParts, pickled_answer
from pipelines.workers.cluster.software import installed
from pipelines.workers.process_main import Failure, use_one_thread

READS = "reads"
"""The thread that fetches and reads for other actors, which so wait for none of its batches."""

Borrow: TypeAlias = Callable[[str, Path], bool]
Rebuild: TypeAlias = Callable[[Borrow], SharedParts]


class ActorAnswer(NamedTuple):
    batch: Pickled
    fetched: dict[str, Any]
    """From stores, since the actor began."""
    missing_files: list[str]
    """Those for which samples have failed."""


class BatchActor:
    def __init__(self, number: int) -> None:
        self._node = f"{socket.gethostname()} ({ray.util.get_node_ip_address()})"
        self._name = f"actor {number}"
        self._job: Job
        self._prefetcher: Prefetcher | None = None
        self._bookings: Bookings | None = None
        self._booked: dict[Hashable, Booking] = {}
        self._lock = threading.Lock()
        self._missing: list[str] = []

    def introduce(self) -> tuple[str, str, dict[str, str]]:
        return self._node, ray.get_runtime_context().get_node_id(), installed()

    def build(self, rebuild: Rebuild, indexes: dict[str, list[Any]]) -> Failure | None:
        """`indexes` has the chunks of each in the object store."""

        def borrow(name: str, file: Path) -> bool:
            with open(file, "wb") as out:
                out.writelines(map(ray.get, indexes.get(name, ())))
            return name in indexes

        try:
            with redirect_stderr(io.StringIO()):  # the trainer has shown the same notices
                self._shared = rebuild(borrow)
        except Exception as error:
            return unfit_node(error, self._node)
        use_one_thread()
        return None

    def load(self, job: Pickled) -> Failure | None:
        with self._lock:
            if self._bookings:
                self._bookings.close()
            self._bookings, self._booked = None, {}
            try:
                self._job, self._prefetcher = self._shared.unpickled(job)
            except Exception as error:
                return unfit_node(error, self._node)
            self._job.on_error = self._look_at
        return None

    def make(self, step: Pickled, *parts: Pickled | None) -> ActorAnswer:
        threading.current_thread().name = self._name
        global_generators.set_may_touch(True)
        self._missing = []
        try:
            self._job.parts = [self._shared.unpickled(part) for part in parts if part]
            batch = pickled_answer(self._job(step.writable().value()))
        except SystemExit:  # which ends the actor, as it would a worker process
            raise
        except BaseException as error:  # a Rust library's panic is no `Exception`
            self._note_missing(error)
            is_unfit = lacks_a_package(error)
            batch = pickled_answer(unfit_node(error, self._node) if is_unfit else Failure.of(error))
        self._job.parts = ()
        return ActorAnswer(batch, self._shared.store.links.figures(), self._missing)

    def _look_at(self, error: DataError) -> None:
        """Before the job skips a sample for it."""
        if lacks_a_package(error):
            raise ConfigError(str(error)) from error
        self._note_missing(error)

    def _note_missing(self, error: BaseException) -> None:
        self._missing += map(original_path, missing_files(error))

    @ray.method(concurrency_group=READS, num_returns=2)  # type: ignore[untyped-decorator]
    def read(self, step: Pickled) -> tuple[dict[str, Any], Pickled | None]:
        """The trainer fetches only the first value. Without a part, the batch's maker reads."""
        threading.current_thread().name = f"{self._name}, reading"
        global_generators.set_may_touch(False)
        part = None
        with suppress(Exception):  # that read will report the fault, or skip the sample
            part = self._shared.pickled(self._job.read_part(step.writable().value()))
        return self._shared.store.links.figures(), part

    @ray.method(concurrency_group=READS)  # type: ignore[untyped-decorator]
    def fetch_ahead(self, wanted: dict[Hashable, Indices], ended: list[Hashable]) -> None:
        """Books the bytes of some samples under each ticket, and then releases others."""
        with self._lock, suppress(DataError):  # the read will report it, when its turn has come
            if (prefetcher := self._prefetcher) is None:
                return
            if self._bookings is None:
                spread, takes_all = prefetcher.wanted(prefetcher.spread), prefetcher.blocks is None
                size = prefetcher.source_size
                self._bookings = Bookings(prefetcher.store, spread, size, takes_all)
            for ticket, indices in wanted.items():
                needed = prefetcher.wanted(indices.copy())
                self._booked[ticket] = self._bookings.book(needed, len(indices))
            if over := [self._booked.pop(ticket) for ticket in ended if ticket in self._booked]:
                self._bookings.release(over)
