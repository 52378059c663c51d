"""Sends values from a worker process, large ones through shared memory where there is some.

New pages cost several times the copy into them, so memory is used again once its batch is gone.
"""

import copyreg
import io
import pickle
import sys
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection
from typing import IO, Any

from pipelines.system import shared_memory
from pipelines.system.forking import before_fork

# Less than a socket holds, so that a worker can send and go on without waiting for the reader.
_LARGE_BYTES = 64 * 1024
_ALIGNMENT = 64
_MOST_REMEMBERED = 8


def serialise(value: Any) -> list[memoryview]:
    """The pickle, then the large arrays that it refers to."""
    large: list[memoryview] = []

    def in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE_BYTES // 4:
            return True
        large.append(buffer.raw())
        return False

    return [memoryview(pickled(value, in_band)), *large]


def pickled(value: Any, in_band: Callable[[pickle.PickleBuffer], bool] | None = None) -> bytes:
    """Unlike multiprocessing's pickles, it moves no tensor to /dev/shm."""
    out = io.BytesIO()
    pickler = pickle.Pickler(out, 5, buffer_callback=in_band)
    if torch := sys.modules.get("torch"):
        # Tensors of newer types, such as uint16, have such a storage, whose pickle cannot be read.
        pickler.dispatch_table = copyreg.dispatch_table | {torch.UntypedStorage: reduce_storage}
    pickler.dump(value)
    return out.getvalue()


def reduce_storage(storage: Any) -> tuple[Any, ...]:
    torch = sys.modules["torch"]
    return _storage_of, (torch.empty(0, dtype=torch.uint8).set_(storage.cpu()).numpy(),)


def _storage_of(data: Any) -> Any:
    import torch

    return torch.from_numpy(data)._typed_storage()  # type: ignore[no-untyped-call]


def deserialise(parts: list[Any]) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


class Sender:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._loans = count()
        self._lent: dict[int, IO[bytes]] = {}
        self.returned: deque[int] = deque()
        """The loans that the receiver has finished with."""

    def send(self, parts: list[memoryview]) -> None:
        is_large = sum(map(len, parts)) >= _LARGE_BYTES
        shared = self._shared(parts) if is_large and shared_memory.CAN_SHARE_MEMORY else None
        if shared is None:
            self._connection.send((None, [bytearray(part) for part in parts]))
            return
        memory, spans = shared
        loan = next(self._loans)
        self._lent[loan] = memory
        self._connection.send((loan, spans))
        shared_memory.send_memory(self._connection, memory)

    def _shared(self, parts: list[memoryview]) -> tuple[IO[bytes], list[slice]] | None:
        """Memory that holds the parts, and where each lies. None if there is no room for them."""
        memory, spans = None, []
        try:
            memory = self._memory()
            for part in parts:
                spans.append(slice(memory.tell(), memory.tell() + len(part)))
                memory.write(part)
                memory.write(bytes(-len(part) % _ALIGNMENT))
            memory.truncate()
        except OSError:
            if memory is not None:
                with suppress(OSError):  # closing tries the failed write again
                    memory.close()
            return None
        return memory, spans

    def _memory(self) -> IO[bytes]:
        while self.returned:
            if memory := self._lent.pop(self.returned.popleft(), None):
                memory.seek(0)
                return memory
        if len(self._lent) >= _MOST_REMEMBERED:  # the receiver keeps its batches
            self._lent.pop(min(self._lent)).close()
        return shared_memory.new_memory()


class Receiver:
    forks = 0

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._finished: deque[int] = deque()

    def receive(self) -> list[Any]:
        loan, parts = self._connection.recv()
        if loan is None:
            return list(parts)
        memory = shared_memory.receive_memory(self._connection, parts[-1].stop)
        weakref.finalize(memory, _finish, self._finished, loan, Receiver.forks).atexit = False
        return [memory[span] for span in parts]

    def finished_loans(self) -> list[int]:
        """Those whose last view has gone since the last call."""
        return [self._finished.popleft() for _ in range(len(self._finished))]


def _finish(finished: deque[int], loan: int, forks_before: int) -> None:
    if Receiver.forks == forks_before:  # or a child may still be looking at the batch
        finished.append(loan)


def _count_fork() -> None:
    Receiver.forks += 1


before_fork(_count_fork)
