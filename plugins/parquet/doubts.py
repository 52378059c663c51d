"""Tells where Parquet files may mean something other than what is read."""

import os
from dataclasses import replace
from typing import Any

from pipelines import ConfigError, Context, Files

from .plain_types import is_file_type


def doubt_keys_left_out(
    context: Context, paths: list[str], keys: list[dict[str, str]], kinds: dict[str, Any]
) -> None:
    """`keys` are the partition keys of each file."""
    for path, own in zip(paths, keys, strict=True):
        if name := next((name for name in own if name not in kinds), None):
            context.doubt(
                f'The folders of {path} have the key "{name}", which is left out because other '
                "files lack it.\nList the wanted fields in source.columns, with or without it."
            )
            return


def doubt_undecoded_files(context: Context, kinds: dict[str, Any]) -> None:
    for name, kind in kinds.items():
        if is_file_type(kind) and name not in context.decoded_fields:
            context.doubt(
                f'The column "{name}" holds files as {{bytes, path}}, and is left undecoded.\n'
                f"Write decode: {{image: {{from: {name}}}}}, or in place of image one of mask, "
                "audio and video. To keep the bytes, list it in source.columns."
            )


def large_copy(files: Files, size: int) -> str | None:
    """What a decoded copy costs, if it is larger than the cache of remote files."""
    if not files.is_remote or size <= files.cache_bytes:
        return None
    return (
        f"fetches all the chosen columns, and decodes them to about {size / 1e9:,.3g} GB on the "
        f"disk, beyond the cache's {files.cache_bytes / 1e9:,.3g} GB"
    )


def doubt_large_copy(context: Context, files: Files, size: int) -> None:
    if cost := large_copy(files, size):
        context.doubt(
            f"This shuffle first {cost}.\nPass loader.shuffle_block=auto, which decodes row groups "
            "into the cache as they are reached."
        )


def doubt_table_format(context: Context, patterns: list[str]) -> None:
    """A Delta table keeps the files of its earlier versions, and only its log says which."""
    for folder in patterns:
        if any(mark in folder for mark in "*?") or folder.endswith(".parquet"):
            continue
        try:
            Files(replace(context, progress=False), os.path.join(folder, "_delta_log", "*.json"))
        except ConfigError:
            continue
        context.doubt(
            f"{folder} is a Delta table. Its log is not read, so rows that were changed or deleted "
            'may come too.\nList the current files in source.path, or write "**/part-*.parquet" '
            "after the folder to say that all are meant."
        )
