"""Pickles for other machines. They hold lambdas, and the classes of a script or a notebook."""

import io
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ray.cloudpickle import CloudPickler

from pipelines.cache_step.identity import remove_outdated
from pipelines.core import buffers
from pipelines.core.protocols import Array
from pipelines.storage.cache.record_file import RecordFile
from pipelines.storage.routing import RoutingStore
from pipelines.storage.versions import FileVersions
from pipelines.workers.transport import reduce_storage

_LARGE_BYTES = 16 << 10


class Pickled(NamedTuple):
    """Its large arrays lie apart, so that Ray's object store need not copy them again."""

    head: bytes
    arrays: list[Array]

    def writable(self) -> "Pickled":
        """Those in the object store are read-only, and take up its room."""
        copies = [buffers.empty(each.shape, np.uint8) for each in self.arrays]
        for copy, array in zip(copies, self.arrays, strict=True):
            np.copyto(copy, array)
        return Pickled(self.head, copies)

    def value(self) -> Any:
        return pickle.loads(self.head, buffers=self.arrays)


class SharedParts:
    """The parts of a job that every machine makes for itself from the config, in one order.

    A pickle only names them, and its paths in the cache folder lead into the reader's own.
    """

    def __init__(self, store: RoutingStore, parts: list[Any]) -> None:
        self.store = store
        self._parts = [store, store.links, store.remote, store.remote.source, *parts]
        self._numbers = {id(part): number for number, part in enumerate(self._parts)}

    def pickled(self, value: Any) -> Pickled:
        return _dumped(partial(_PartsPickler, self._name_of), value)

    def unpickled(self, sent: Pickled) -> Any:
        unpickler = _PartsUnpickler(io.BytesIO(sent.head), buffers=sent.writable().arrays)
        unpickler.part_named = self._part_named
        return unpickler.load()

    def _name_of(self, value: Any) -> Any:
        if (number := self._numbers.get(id(value))) is not None:
            return number
        if isinstance(value, Path) and value.is_relative_to(self.store.cache_dir):
            return value.relative_to(self.store.cache_dir).as_posix()
        if isinstance(value, RecordFile):
            return value.__reduce__()[1]
        if isinstance(value, FileVersions):  # whose copies and identities are this machine's
            raise pickle.PicklingError("it refers to a source's files")
        return None

    def _part_named(self, name: Any) -> Any:
        if isinstance(name, tuple):
            remove_outdated((records := RecordFile(*name)).path)
            return records
        return self._parts[name] if isinstance(name, int) else self.store.cache_dir / name


class _PartsUnpickler(pickle.Unpickler):
    part_named: Callable[[Any], Any]

    def persistent_load(self, name: Any) -> Any:
        return self.part_named(name)


def pickled(value: Any) -> Pickled:
    return _dumped(_TensorPickler, value)


def pickled_answer(value: Any) -> Pickled:
    return _dumped(_AnswerPickler, value)


def _dumped(new_pickler: Callable[..., "_TensorPickler"], value: Any) -> Pickled:
    out, arrays = io.BytesIO(), []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE_BYTES:
            return True
        arrays.append(np.frombuffer(buffer.raw(), np.uint8))
        return False

    new_pickler(out, 5, buffer_callback=is_small).dump(value)
    return Pickled(out.getvalue(), arrays)


class _TensorPickler(CloudPickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if (torch := sys.modules.get("torch")) and type(value) is torch.UntypedStorage:
            return reduce_storage(value)
        return super().reducer_override(value)


class _PartsPickler(_TensorPickler):
    def __init__(self, name_of: Callable[[Any], Any], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._name_of = name_of

    def persistent_id(self, value: Any) -> Any:
        return self._name_of(value)


class _AnswerPickler(_TensorPickler):
    """Names the script's classes. Sent back whole, they would replace the originals' methods."""

    def reducer_override(self, value: Any) -> Any:
        is_scripts = isinstance(value, type) and value.__module__ == "__main__"
        if is_scripts and "<" not in value.__qualname__:
            return _from_script, (value.__qualname__,)
        return super().reducer_override(value)


def _from_script(name: str) -> Any:
    with suppress(AttributeError):
        return reduce(getattr, name.split("."), sys.modules["__main__"])
    raise pickle.UnpicklingError(f"The script has no class {name}, which a batch holds.")
