"""Has another machine make the same parts of a config, and check that they are the same."""

import importlib
import os
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pipelines.assembly.fingerprints import fingerprints_of, require_same
from pipelines.assembly.parts import GivenObjects, Parts, loader_settings, make_parts
from pipelines.assembly.source_transforms import for_all_sources
from pipelines.batch.causal_lm import CausalLm
from pipelines.components.discovery import modules_of
from pipelines.components.own_code import SCRIPTS, TopModule, make_importable, own_modules
from pipelines.components.registry import BY_TITLE
from pipelines.components.shipped import is_shipped
from pipelines.config.settings import read_settings
from pipelines.core.errors import ConfigError, DataError
from pipelines.core.global_generators import Snapshot
from pipelines.decode_step.field_decoder import FieldDecoder
from pipelines.storage import store_for
from pipelines.storage.cache.folder import cache_folder, entry_path
from pipelines.storage.cache.making import folder_made
from pipelines.storage.index_sharing import BorrowedIndexes
from pipelines.storage.remote.snapshot import StoreSnapshot
from pipelines.storage.routing import RoutingStore
from pipelines.workers.cluster.actor_main import Borrow
from pipelines.workers.cluster.options import ActorOptions
from pipelines.workers.cluster.pickling import Pickled, SharedParts, pickled
from pipelines.workers.cluster.room import ClusterRoom
from pipelines.workers.cluster.team import ActorTeam


def make_with_team(config: Mapping[str, Any], given: GivenObjects) -> tuple[Parts, ActorTeam]:
    options = ActorOptions(loader_settings(read_settings(config)).ray or {})
    blueprint = Blueprint(config, given)
    parts = blueprint.parts
    room = ClusterRoom(options, parts.options.workers, parts.ranks.world_size)
    return parts, ActorTeam(blueprint, room, parts.context.progress)


class Blueprint:
    """The trainer's side."""

    def __init__(self, config: Mapping[str, Any], given: GivenObjects) -> None:
        self._config, self._given, self._folder = dict(config), given, os.getcwd()
        self.parts = parts = make_parts(config, given, self._note_generators)
        self._plugins = modules_of(read_settings(config).plugin_names)
        self._code = own_modules()
        """Read now, since the user may go on editing while the training runs."""
        self._fingerprints = fingerprints_of(parts)
        self.index_files = dict(store_for(parts.context).shared.in_use)
        """Taken now, since actors have no use for what the passes before training find."""
        objects = [given.source, given.collate, *given.transforms]
        is_given = any(each is not None for each in objects)
        is_given |= any(part.options is None for part in parts.source.parts)
        is_named = "_target_" in _words_in(config) or _components_named_in(config)[0]
        self.has_users_code = bool(is_given or is_named)

    def _note_generators(self, _: RoutingStore) -> None:
        """A Dataset may shuffle its files as it is made, and must do so alike on every actor."""
        self._generators = Snapshot()

    @property
    def shared(self) -> SharedParts:
        return _shared(self.parts)

    def recipe(self) -> "RebuildRecipe":
        config, given, source = self._config, self._given, self.parts.source
        if source.capabilities.is_stream:
            config = config | {"source": None}
            given = given._replace(source=_StreamElsewhere(source.classes))
        try:
            objects = pickled(_UsersObjects(config, given, *_components_named_in(config)))
        except Exception as error:
            raise ConfigError(
                "The source, a transform or the collate function cannot be sent to a Ray actor: "
                f"{error}.\nHave it open files and connections when it is first called, or name "
                "it in the config with _target_, so that each actor makes its own."
            ) from error
        snapshot = StoreSnapshot.of(store_for(self.parts.context).remote)
        return RebuildRecipe(
            self._folder,
            config.get("cache_dir"),
            self._code,
            self._plugins,
            objects,
            pickled((snapshot, self._generators if self.has_users_code else None)),
            self._fingerprints,
        )


class _UsersObjects(NamedTuple):
    config: dict[str, Any]
    given: GivenObjects
    registered: dict[tuple[str, str], Any]
    """By their registry and name. The program may have registered them, and no plugin."""
    of_script: dict[str, Any]
    """Those that a `_target_` names in `__main__`."""


@dataclass(frozen=True)
class _StreamElsewhere:
    """The trainer reads a stream, and each step brings its samples along."""

    classes: list[str] | None

    def __iter__(self) -> Iterator[Any]:
        return iter(())


@dataclass(frozen=True)
class RebuildRecipe:
    """The actor's side."""

    folder: str
    cache_dir: str | None
    code: list[TopModule]
    plugins: list[str]
    objects: Pickled
    """They can be unpickled only once the code is in place."""
    snapshots: Pickled
    fingerprints: dict[str, str]

    def __call__(self, borrow: Borrow) -> SharedParts:
        with suppress(OSError):  # relative paths start there
            os.chdir(self.folder)
        cache_dir = _own_cache(self.cache_dir)
        make_importable(self.code, partial(_copy_in, cache_dir))
        for name in self.plugins:
            if name not in SCRIPTS:
                importlib.import_module(name)
        config, given, registered, of_script = self.objects.writable().value()
        for (title, name), factory in registered.items():
            BY_TITLE[title].factories[name] = factory
        vars(sys.modules["__main__"]).update(of_script)
        snapshot, generators = self.snapshots.writable().value()
        config = config | {"plugins": None, "cache_dir": str(cache_dir)}
        parts = make_parts(config, given, partial(_prepare, snapshot, generators, borrow))
        if changed := snapshot.changed_files(store_for(parts.context).remote):
            raise DataError(f"its {changed[0]} is not the file that the trainer has indexed.")
        require_same(fingerprints_of(parts), self.fingerprints)
        return _shared(parts)


def _prepare(
    snapshot: StoreSnapshot, generators: Snapshot | None, borrow: Borrow, store: RoutingStore
) -> None:
    if generators:
        generators.restore()
    snapshot.restore(store.remote)
    store.shared = BorrowedIndexes(borrow, store.shared)


def _own_cache(configured: str | None) -> Path:
    """A node's own variable wins over the config, whose folder the node need not have."""
    folder = cache_folder(None if os.environ.get("PIPELINES_CACHE") else configured)
    is_writable = os.access(folder if folder.exists() else folder.parent, os.W_OK)
    return folder if is_writable else cache_folder(None)


def _copy_in(cache_dir: Path, module: TopModule) -> Path:
    folder = entry_path(cache_dir, "copies", "code", ascii(module).encode())
    return module.place_within(folder_made(folder, module.write_to))


def _shared(parts: Parts) -> SharedParts:
    """`CausalLm` is not among them, since the plan tells it which fields are packed."""
    source = parts.source
    made = [parts.subset.predicate, None if isinstance(parts.collate, CausalLm) else parts.collate]
    for each in (source, *source.parts):
        made += [each, each.instance, each.original]
    for transform, _ in for_all_sources(parts.transforms).values():
        made += [transform, transform.decoder if isinstance(transform, FieldDecoder) else None]
    return SharedParts(store_for(parts.context), [each for each in made if each is not None])


def _components_named_in(config: Any) -> tuple[dict[tuple[str, str], Any], dict[str, Any]]:
    words = set(_words_in(config))
    registered = {
        (title, name): factory
        for title, registry in BY_TITLE.items()
        for name, factory in registry.factories.items()
        if name in words and not is_shipped(factory)
    }
    targets = [word.split(".")[1] for word in words if word.startswith("__main__.")]
    of_script = {}
    for name in targets:
        with suppress(AttributeError, ValueError):  # it was some other text
            of_script[name] = pkgutil.resolve_name(f"__main__.{name}")
    return registered, of_script


def _words_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _words_in(item)
