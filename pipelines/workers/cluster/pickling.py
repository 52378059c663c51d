"""Pickles for other machines. They hold lambdas, and the classes of a script or a notebook."""

import io
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ray.cloudpickle import CloudPickler, register_pickle_by_value, unregister_pickle_by_value

from pipelines.cache_step.identity import remove_outdated
from pipelines.components.own_code import SCRIPTS
from pipelines.core import buffers
from pipelines.core.protocols import Array
from pipelines.storage.cache.record_file import RecordFile
from pipelines.storage.routing import RoutingStore
from pipelines.storage.versions import FileVersions
from pipelines.workers.transport import reduce_storage

_LARGE_BYTES = 16 << 10
_SENT_CLASSES: dict[str, type] = {}
_RECEIVED_CLASSES: set[str] = set()


class Pickled(NamedTuple):
    """Its large arrays lie apart, so that Ray's object store need not copy them again."""

    head: bytes
    arrays: list[Array]
    script_classes: tuple[str, ...] = ()
    """The names of those that it holds whole."""

    def writable(self) -> "Pickled":
        """Those in the object store are read-only, and take up its room."""
        copies = [buffers.empty(each.shape, np.uint8) for each in self.arrays]
        for copy, array in zip(copies, self.arrays, strict=True):
            np.copyto(copy, array)
        return self._replace(arrays=copies)

    def value(self) -> Any:
        _RECEIVED_CLASSES.update(self.script_classes)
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

    pickler = new_pickler(out, 5, buffer_callback=is_small)
    with _spawned_script_by_value():
        pickler.dump(value)
    return Pickled(out.getvalue(), arrays, pickler.script_classes)


@contextmanager
def _spawned_script_by_value() -> Iterator[None]:
    """cloudpickle knows a script only as `__main__`."""
    script = sys.modules["__main__"]
    if script.__name__ == "__main__":
        yield
        return
    register_pickle_by_value(script)
    try:
        yield
    finally:
        unregister_pickle_by_value(script)


def _is_scripts_class(value: Any) -> bool:
    return isinstance(value, type) and value.__module__ in SCRIPTS and "<" not in value.__qualname__


class _TensorPickler(CloudPickler):  # type: ignore[misc]
    script_classes: tuple[str, ...] = ()

    def reducer_override(self, value: Any) -> Any:
        if _is_scripts_class(value):
            _SENT_CLASSES[value.__qualname__] = value
            self.script_classes += (value.__qualname__,)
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
        if _is_scripts_class(value) and value.__qualname__ in _RECEIVED_CLASSES:
            return _sent_class, (value.__qualname__,)
        return super().reducer_override(value)


def _sent_class(name: str) -> type:
    return _SENT_CLASSES[name]
