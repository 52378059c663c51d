"""From a path to a finished draft."""

from collections.abc import Sequence

from pipelines.components.options import instantiate
from pipelines.config.plain import read_config
from pipelines.core.errors import ConfigError
from pipelines.core.urls import is_url
from pipelines.drafting.access import add_storage, hide_secret_url
from pipelines.drafting.draft import Draft
from pipelines.drafting.file_tree import list_tree
from pipelines.drafting.presets import doubt_sizes
from pipelines.drafting.recognisers.decoding import doubt_decoders
from pipelines.drafting.recognition import recognise
from pipelines.drafting.splits import tell_of_splits
from pipelines.drafting.trial import QuietContext, try_source
from pipelines.drafting.unread import tell_of_unread
from pipelines.storage import store_for, with_store
from pipelines.storage.cache.folder import cache_folder
from pipelines.storage.cache.sample_data import with_sample_data
from pipelines.storage.pipes import is_pipe
from pipelines.storage.settings import StorageSettings


def draft_config(path: str, overrides: Sequence[str] = ()) -> Draft:
    """`overrides` are those of `storage` and `cache_dir`, as on the command line."""
    if is_pipe(path):
        raise ConfigError(
            f"{path} is a pipe, which can be read only once.\nSave its start to a file, and give "
            "that."
        )
    settings = read_config({}, overrides)
    storage, cache_dir = settings.get("storage") or {}, cache_folder(settings.get("cache_dir"))
    context = with_store(
        QuietContext("train", cache_dir, progress=False),
        instantiate(StorageSettings, storage, "storage"),
        data_name="init",
    )
    place = with_sample_data({"path": path}, cache_dir, "source")["path"]
    tree = list_tree(store_for(context), place)

    draft = recognise(tree)
    tell_of_splits(draft, tree)
    tell_of_unread(draft, tree)
    doubt_decoders(draft)
    doubt_sizes(draft)
    try_source(draft, tree, context)
    if draft.config["loader"].get("shuffle") == "auto":
        draft.explain("loader.shuffle", "auto shuffles only for split=train")

    hide_secret_url(draft, tree, path)
    if storage.get("index_dir") and not is_url(storage["index_dir"]):
        storage["index_dir"] = tree.store.absolute(storage["index_dir"])
    add_storage(draft, storage)
    if settings.get("cache_dir"):
        draft.config["cache_dir"] = str(cache_dir)
    return draft
