"""What runs inside a worker process."""

import os
import pickle
import signal
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, NoReturn, Protocol

from pipelines.components import discovery
from pipelines.core import global_generators, progress
from pipelines.core.errors import ConfigError, DataError, describe
from pipelines.workers import transport

FORKED_WITH_A_LOCK = 75
"""The exit code of a worker that has to be forked again."""


class WorkerJob(Protocol):
    """The job of a loader, whose tasks are steps, or the reader of a stream's parts."""

    def __call__(self, task: Any, /) -> Any: ...

    def name_batch(self, task: Any, /) -> str: ...


class Failure(NamedTuple):
    """An error as data, with the traceback that pickling would lose."""

    error: BaseException
    trace: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        trace = "".join(traceback.format_exception(error))
        try:
            return cls(pickle.loads(pickle.dumps(error)), trace)
        except Exception:
            return cls(DataError(describe(error)), trace)

    def reraise(self, where: str = "a worker process") -> NoReturn:
        raise self.error from RuntimeError(f"In {where}:\n{self.trace}")


class PickledJob:
    """A job for a worker. A forked one inherits it, and any other must import plugins first."""

    def __init__(self, job: WorkerJob) -> None:
        self._job = job

    def __getstate__(self) -> tuple[list[str], bytes]:
        try:
            return discovery.imported_files, transport.pickled(self._job)
        except Exception as error:
            raise _cannot_travel(error) from error

    def __setstate__(self, state: tuple[list[str], bytes]) -> None:
        self._plugins, self._pickled = state

    def open(self) -> WorkerJob:
        if not hasattr(self, "_job"):
            for path in self._plugins:
                discovery.import_file(Path(path))
            try:
                self._job = pickle.loads(self._pickled)
            except (AttributeError, ImportError) as error:
                raise _cannot_travel(error) from error
        return self._job


def _cannot_travel(error: Exception) -> ConfigError:
    return ConfigError(
        f"The source, a transform or the collate function cannot be sent to a worker: {error}.\n"
        "Define it at the top level of a module, or pass loader.mode=thread."
    )


def serve(pickled_job: PickledJob, connection: Connection, parents_end: Connection | None) -> None:
    """Answers each (pass number, task) in order. A pass number alone cancels earlier passes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C does
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # not a handler inherited from a trainer
    if parents_end:
        parents_end.close()
    use_one_thread()
    global_generators.set_may_touch(True)
    if parents_end:
        progress.reset_lock()
        if global_generators.are_locked():
            os._exit(FORKED_WITH_A_LOCK)
    sender = transport.Sender(connection)
    inbox = _Inbox(connection, sender)
    with suppress(OSError):  # the parent has gone
        sender.send(transport.serialise((-1, None)))  # of no pass: says that it started
        while True:
            number, task = inbox.next_task()
            try:
                answer = transport.serialise((number, pickled_job.open()(task)))
            except Exception as error:
                answer = transport.serialise((number, Failure.of(error)))
            sender.send(answer)
            del answer


def use_one_thread() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"  # for a torch that is imported later
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


class _Inbox:
    """Listens on a thread, so the parent never blocks, and ends the process with its parent."""

    def __init__(self, connection: Connection, sender: transport.Sender) -> None:
        self._sender = sender
        self._tasks: SimpleQueue[tuple[int, Any]] = SimpleQueue()
        self._current_pass = 0
        threading.Thread(target=self._listen, args=(connection, os.getppid()), daemon=True).start()

    def next_task(self) -> tuple[int, Any]:
        while (numbered := self._tasks.get())[0] != self._current_pass:
            pass
        return numbered

    def _listen(self, connection: Connection, parent: int) -> None:
        with suppress(EOFError, OSError):
            while os.getppid() == parent:
                if connection.poll(1.0):
                    self._current_pass, task, loans = connection.recv()
                    self._sender.returned.extend(loans)
                    if task is not None:
                        self._tasks.put((self._current_pass, task))
        os._exit(0)
