"""A first epoch of photographs, as files and in tar shards."""

import os
import shutil
from collections.abc import Callable, Iterable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.io import ImageReadMode, decode_image

from benchmarks.harness import OURS, Result, Trial, log, race
from benchmarks.photos import SHARDS, SMALL, photos, write_shards
from benchmarks.pictures import BATCH_SIZE, scaled_and_cropped
from benchmarks.stores.setting import BUCKET, Setting, apart

_RECIPE = scaled_and_cropped(centred=False)


def _sample(data: bytes) -> dict[str, Any]:
    encoded = torch.frombuffer(bytearray(data), dtype=torch.uint8)
    return {"image": _RECIPE(decode_image(encoded, ImageReadMode.RGB))}


def _size(batch: Any) -> int:
    return len(batch["image"])


def _client() -> Any:
    import boto3

    return boto3.client("s3")


def _keys(url: str) -> list[str]:
    prefix = url.split("/", 3)[3] + "/"
    pages = _client().get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
    return [each["Key"] for page in pages for each in page["Contents"]]


class FetchesEach(Dataset):
    def __init__(self, url: str) -> None:
        self.keys, self.client = _keys(url), None

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> dict[str, Any]:
        self.client = self.client or _client()
        return _sample(self.client.get_object(Bucket=BUCKET, Key=self.keys[index])["Body"].read())


def _shuffled(dataset: Any, workers: int) -> Iterable[Any]:
    return DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=workers)


def _connector(url: str, workers: int) -> Iterable[Any]:
    from s3torchconnector import S3ClientConfig, S3MapDataset

    dataset = S3MapDataset.from_prefix(
        f"{url}/",
        region="us-east-1",
        endpoint=os.environ["AWS_ENDPOINT_URL"],
        transform=lambda reader: _sample(reader.read()),
        s3client_config=S3ClientConfig(force_path_style=True),
    )
    return _shuffled(dataset, workers)


def _litdata_raw(url: str, cache: Path, workers: int) -> Iterable[Any]:
    from litdata import StreamingRawDataset

    dataset = StreamingRawDataset(url, str(cache), transform=_sample, max_prefetch=2 * BATCH_SIZE)
    return _shuffled(dataset, workers)


def _litdata(url: str, cache: Path, workers: int) -> Iterable[Any]:
    from litdata import StreamingDataLoader, StreamingDataset

    def transform(sample: dict[str, Any]) -> dict[str, Any]:
        return _sample(sample["jpg"])

    dataset = StreamingDataset(url, str(cache), shuffle=True, drop_last=False, transform=transform)
    return StreamingDataLoader(dataset, batch_size=BATCH_SIZE, num_workers=workers)


def _mosaic(url: str, cache: Path, workers: int) -> Iterable[Any]:
    from streaming import StreamingDataset
    from streaming.base.util import clean_stale_shared_memory

    class Photos(StreamingDataset):
        def __getitem__(self, index: int) -> dict[str, Any]:
            return _sample(super().__getitem__(index)["jpg"])

    clean_stale_shared_memory()
    dataset = Photos(remote=url, local=str(cache / "mosaic"), shuffle=True, batch_size=BATCH_SIZE)
    return DataLoader(dataset, BATCH_SIZE, num_workers=workers)


def _webdataset(url: str, workers: int) -> Iterable[Any]:
    import webdataset

    sign = partial(_client().generate_presigned_url, "get_object")
    shards = [sign({"Bucket": BUCKET, "Key": key}) for key in _keys(url)]
    dataset = webdataset.WebDataset(shards, shardshuffle=SHARDS).shuffle(100)
    return DataLoader(
        dataset.map(lambda each: _sample(each["jpg"])), BATCH_SIZE, num_workers=workers
    )


def _write_files(paths: list[Path], folder: Path) -> None:
    for number, path in enumerate(paths):
        (folder / str(number % 16)).mkdir(exist_ok=True)
        shutil.copy(path, folder / str(number % 16) / f"{number}.jpg")


def _write_litdata(paths: list[Path], folder: Path) -> None:
    from litdata.streaming import Cache

    cache = Cache(str(folder), chunk_bytes="16MB")
    for number, path in enumerate(paths):
        cache[number] = {"jpg": path.read_bytes()}
    cache.done()
    cache.merge()


def _write_mosaic(paths: list[Path], folder: Path) -> None:
    from streaming import MDSWriter

    with MDSWriter(out=str(folder), columns={"jpg": "bytes"}, size_limit=16 << 20) as writer:
        for path in paths:
            writer.write({"jpg": path.read_bytes()})


def _with_a_second_try(trial: Trial) -> float:
    """For the peers. Mosaic now and then gives bytes that are no picture."""
    try:
        return trial()
    except EOFError:
        log("A peer has failed, and is tried again.")
        return trial()


def run(setting: Setting) -> list[Result]:
    bench, cache = setting.bench, setting.cache
    paths = sorted(photos(bench, SMALL).glob("*/photo.jpg"))
    epoch = partial(setting.first_epoch, size=_size, samples=len(paths))

    def uploaded(name: str, write: Callable[[list[Path], Path], None]) -> str:
        return setting.uploaded(bench.folder(name, lambda to: apart(lambda: write(paths, to))))

    def tuned(batches: Callable[[int], Iterable[Any]], *counts: int) -> dict[str, Any]:
        return {
            f"{count} workers": partial(_with_a_second_try, epoch(partial(batches, count)))
            for count in counts
        }

    files, shards = uploaded("jpeg-files", _write_files), uploaded("jpeg-shards", write_shards)
    recipe = ["dataset=images", f"loader.batch_size={BATCH_SIZE}"]
    of_files = {
        OURS: {"": epoch(lambda: setting.ours(*recipe, f"source.path={files}"))},
        "DataLoader with boto3": tuned(lambda count: _shuffled(FetchesEach(files), count), 8),
    }
    if find_spec("s3torchconnector"):
        of_files["s3torchconnector"] = tuned(partial(_connector, files), 16, 32, 48)
    if find_spec("litdata"):
        from litdata.streaming import downloader

        downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True  # it has no option for that
        own = uploaded("jpeg-files-litdata", _write_files)  # it writes an index among the files
        converted = uploaded("jpeg-litdata", _write_litdata)
        of_files["LitData, raw"] = tuned(partial(_litdata_raw, own, cache), 2, 4, 8)
        of_files["LitData, converted"] = tuned(partial(_litdata, converted, cache), 2, 4)
    if find_spec("streaming"):
        converted = uploaded("jpeg-mosaic", _write_mosaic)
        of_files["Mosaic, converted"] = tuned(partial(_mosaic, converted, cache), 2, 4)
    tar = ["source=tar", f"source.path={shards}", "source.fields={image: jpg}"]
    tar.append("+decode={image: {}}")
    of_shards = {
        OURS: {"": epoch(lambda: setting.ours(*recipe, *tar))},
        "WebDataset": tuned(partial(_webdataset, shards), 2, 4, 8),
    }
    return [race("JPEG files", of_files, bench), race("JPEGs in tar shards", of_shards, bench)]


def second_epoch_job(setting: Setting) -> tuple[list[str], Path]:
    paths = sorted(photos(setting.bench, SMALL).glob("*/photo.jpg"))
    folder = setting.bench.folder("jpeg-files", partial(_write_files, paths))
    return ["dataset=images", f"loader.batch_size={BATCH_SIZE}"], folder
