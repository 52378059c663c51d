"""Reads a COCO annotation file into arrays, once."""

import json
import math
import os
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import DataError, listed, quoted
from pipelines.core.progress import Bar, bar
from pipelines.core.retrying import retried
from pipelines.sources.detection.stored_arrays import Annotations, cached_annotations, text_of
from pipelines.storage import store_for
from pipelines.storage.compression import decompressed
from pipelines.storage.file_set import FileSet

_CHUNK_BYTES = 1 << 22
_LISTS = ("images", "categories")


class _CocoObject(NamedTuple):
    """What is kept of an annotation. Its outline, which is most of the file, is freed at once."""

    image_id: Any
    id: Any
    category_id: Any
    bbox: Any
    area: Any
    iscrowd: Any


def read_coco(context: Context, path: str) -> Annotations:
    files = FileSet(store_for(context), [path])
    parse = partial(retried, _parse, files, context.progress)
    return cached_annotations(context, "coco", path, files.signature, parse)


def _parse(files: FileSet, progress: bool) -> Annotations:
    path = files.paths[0]
    with bar(
        f"Indexing {os.path.basename(path)}", unit="boxes", shown=progress, any_rank=True
    ) as counter:
        content = _content(files, counter)
    if not isinstance(content, dict) or not all(type(content.get(key)) is list for key in _LISTS):
        found = f"the keys {listed(content)}" if isinstance(content, dict) else "no keys"
        raise DataError(
            f"{path} has {found}, and so is no COCO file of boxes.\nGive source.annotations one "
            'with the lists "images", "annotations" and "categories", such as instances_val.json.'
        )
    pictures = _records(path, content, "images", "file_name")
    categories = _records(path, content, "categories", "name")
    arrays, facts = _objects(path, content.get("annotations") or [], pictures, categories)
    names = "\0".join(str(each["file_name"]).replace("\\", "/") for each in pictures.values())
    if names.count("\0") >= max(len(pictures), 1):
        raise DataError(f"{path} has a file_name with a null character.\nCorrect it.")
    ids = [_whole(each["id"]) for each in pictures.values()]
    if all(type(each) is int and abs(each) < 2**63 for each in ids):
        arrays["image_ids"] = np.array(ids, np.int64)
    else:
        arrays["image_ids"] = np.array(list(pictures), str)
    sizes = [[_side(each.get(key)) for key in ("width", "height")] for each in pictures.values()]
    arrays["sizes"] = np.array(sizes, np.float64).reshape(-1, 2)
    arrays["names"] = np.frombuffer(names.encode(errors="surrogatepass"), np.uint8)
    facts["categories"] = [(each["id"], str(each["name"])) for each in categories.values()]
    return Annotations(arrays, facts)


def _content(files: FileSet, counter: Bar) -> Any:
    def slimmed(record: dict[str, Any]) -> Any:
        if "image_id" not in record or "file_name" in record:
            return record
        counter.update()
        return _CocoObject._make(map(record.get, _CocoObject._fields))

    path = files.paths[0]
    with files.open(0) as file:
        chunks = decompressed(iter(partial(file.read, _CHUNK_BYTES), b""), path, _CHUNK_BYTES)
        text = text_of(path, b"".join(chunks))
    try:
        return json.loads(text, object_hook=slimmed)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is no JSON: {error}.\nExport or download it again.") from None


def _records(path: str, content: Any, key: str, needed: str) -> dict[str, dict[str, Any]]:
    """By their ids as text, since one list may have 7 where the other has "7"."""
    records: dict[str, dict[str, Any]] = {}
    for at, record in enumerate(content[key]):
        if not isinstance(record, dict) or None in (record.get("id"), record.get(needed)):
            raise DataError(
                f'{path}: item {at} of "{key}" lacks "id" or "{needed}".\nGive it both.'
            )
        if records.setdefault(_key(record["id"]), record) is not record:
            raise DataError(
                f'{path}: two items of "{key}" have the id {record["id"]}.\nGive each its own.'
            )
    return records


def _key(id: Any) -> str:
    return str(_whole(id))


def _whole(id: Any) -> Any:
    return int(id) if type(id) is float and id.is_integer() else id


def _side(value: Any) -> float:
    """Infinite where it is not stated."""
    try:
        return float(value) if float(value) > 0 else math.inf
    except (TypeError, ValueError, OverflowError):
        return math.inf


def _objects(
    path: str, objects: Any, pictures: dict[str, Any], categories: dict[str, Any]
) -> Annotations:
    if type(objects) is not list or not all(type(each) is _CocoObject for each in objects):
        raise DataError(f'{path}: not all "annotations" have an "image_id".\nGive each one.')
    if objects and all(each.bbox is None for each in objects):
        raise DataError(
            f'{path}: no annotation has a "bbox".\nGive source.annotations a file of boxes, such '
            "as instances_val.json, and not one of captions or panoptic segments."
        )
    owners, kinds = ({key: at for at, key in enumerate(each)} for each in (pictures, categories))
    rows, faults, strays = [], dict[int, str](), []
    for each in objects:
        owner = owners.get(_key(each.image_id))
        if owner is None:
            strays.append(each.image_id)
            continue
        try:
            rows.append((owner, *_numbers_of(each, kinds)))
        except DataError as error:
            fix = "Correct it, or pass loader.on_error=skip."
            faults.setdefault(owner, f"{path}, annotation {each.id}: {error}\n{fix}")
    table = np.array(rows, np.float64).reshape(-1, 8)
    owner_column, category, is_crowd, area = table.T[:4]
    arrays = {
        "owners": owner_column.astype(np.int64),
        "categories": category.astype(np.int32),
        "is_crowd": is_crowd.astype(bool),
        "areas": area.astype(np.float32),
        "corners": table[:, 4:].astype(np.float32),
    }
    facts = {"faults": list(faults.items()), "strays": len(strays), "first stray": strays[:1]}
    return Annotations(arrays, facts)


def _numbers_of(found: _CocoObject, kinds: dict[str, int]) -> tuple[float, ...]:
    kind = kinds.get(_key(found.category_id))
    if kind is None:
        raise DataError(f'its category_id {found.category_id} is not among the "categories".')
    try:
        left, top, width, height = map(float, found.bbox if type(found.bbox) is list else ())
        area = width * height if found.area is None else float(found.area)
    except (TypeError, ValueError, OverflowError):
        left = top = width = height = area = math.nan
    if not abs(left) + abs(top) + abs(width) + abs(height) < 2**31:
        shown = quoted(f"{json.dumps(found.bbox)} and {json.dumps(found.area)}")
        raise DataError(f"its bbox and area are {shown}, not four numbers and one.")
    return kind, found.iscrowd in (1, "1"), area, left, top, left + width, top + height
