"""The same bytes give the same batches and states, wherever they lie."""

import gzip
import json
import multiprocessing
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

import pipelines
from tests.helpers import noise, write
from tests.support.detection import annotation, write_coco, write_yolo
from tests.support.every_format import FORMATS, write_every_format
from tests.support.media import speech, wav, write_video
from tests.support.servers import web_server
from tests.support.stores import remote

TO_ONE_SIZE = {"scale": {"size": [5, 5]}}


def plain(value):
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return (str(value.dtype), value.tolist()) if isinstance(value, torch.Tensor) else value


def job(config, root, **options):
    """Two epochs' batches, and a state from within the first."""
    config = json.loads(json.dumps(config).replace("ROOT", root))
    loader = {"workers": 0, "progress": False, "shuffle": True, "batch_size": 7}
    config["loader"] = loader | config.get("loader", {}) | options
    with pipelines.build(config) as loader:
        batches = iter(loader)
        return plain([next(batches), loader.state_dict(), *batches, *loader, loader.classes])


def assert_same(config, root, **options):
    assert job(config, root, **options) == job(config, str(Path.cwd()))


def of_format(kind):
    config = {"source": {"type": kind, "path": f"ROOT/{FORMATS[kind]}"}}
    return config | ({"transforms": TO_ONE_SIZE} if kind == "tar" else {})


@pytest.mark.parametrize("cache_gb", ["auto", 0])
@pytest.mark.parametrize("mode", ["thread", "process"])
def test_every_format_in_every_mode(s3, mode, cache_gb):
    write_every_format()
    root = s3.upload()
    for kind in FORMATS:
        config = of_format(kind) | {"storage": {"cache_gb": cache_gb}}
        assert_same(config, root, mode=mode, workers=2)


def test_spawned_workers(s3, monkeypatch):
    write_every_format()
    monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none: "spawn")
    assert_same(of_format("tsv"), s3.upload(), mode="process", workers=1)
    assert len(s3.data_taken()) == 1


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("cache_gb", ["auto", 0])
def test_every_format_from_a_web_server(cache, tmp_path, tmp_path_factory, ranges, cache_gb):
    write_every_format()
    rows = np.random.default_rng(0).integers(0, 255, (70, 300_000), np.uint8)
    write("large/a b#é%.npy", rows)
    pictures = {"source": {"type": "images", "path": "ROOT/*/*.png"}, "transforms": TO_ONE_SIZE}
    storage = {"cache_gb": cache_gb}
    with web_server(tmp_path, tmp_path_factory.mktemp("web"), ranges) as port:
        root = f"http://127.0.0.1:{port}"
        for config in [*map(of_format, FORMATS), pictures]:
            assert_same(config | {"storage": storage}, root)
        with remote({"type": "npy", "path": f"{root}/large"}, storage) as loader:
            assert np.array_equal(torch.cat([batch["data"] for batch in loader]), rows)
            assert loader.stats()["bytes_fetched"] < 1.2 * rows.nbytes


def test_a_scheme_of_fsspec(cache):
    import fsspec

    write_every_format()
    fsspec.filesystem("memory").put(".", "/every-format", recursive=True)
    for kind in FORMATS:
        assert_same(of_format(kind), "memory://every-format", mode="process", workers=1)
    pictures = {"source": {"type": "images", "path": "ROOT"}, "transforms": TO_ONE_SIZE}
    for root in ("memory://every-format", f"local://{Path.cwd()}", Path.cwd().as_uri()):
        assert_same(pictures, root)


def test_a_file_of_the_hub(cache):
    with remote({"type": "text", "path": "hf://openai-community/gpt2/merges.txt"}) as loader:
        assert next(iter(loader))["text"][1] == "Ġ t"


def layouts():
    for split in ("train", "val"):
        for n in range(9):
            write(f"pictures/{split}/{'cat' if n % 2 else 'dog'}/{n}.png", noise(5, 5, n))
    for n in range(9):
        write(f"flat/{n}.png", noise(5, 5, n))
        write(f"masks/{n}.png", noise(5, 5, n)[..., 0] % 3)
        write(f"captions/{n}.txt", f"picture {n}")
        write(f"sound/{n}.wav", wav(speech(800, seed=n)))
        write(f"pairs/x/{n}.npy", np.full((n + 1, 3), n))
        write(f"pairs/y/{n}.npy", np.arange(n + 1))
        write(f"fortran/{n}.npy", np.asfortranarray(np.arange(12).reshape(4, 3) + n))
        write(
            f"mixed/{n}.jsonl{'.gz' * (n % 2)}",
            (gzip.compress if n % 2 else bytes)(b'{"n": %d}\n' % n * 5),
        )
    write("mixed/empty.jsonl", "")
    write("labels.csv", "file,label\n" + "".join(f"{n}.png,{'ab'[n % 2]}\n" for n in range(9)))
    write(
        "manifest.jsonl", "".join(f'{{"audio": "./sound/{n}.wav", "id": {n}}}\n' for n in range(9))
    )
    write("names.tsv", "id\tname\n" + "".join(f"{n}\tname {n}\n" for n in range(9)))
    write("rows.txt", "1\n3\n4\n")
    np.savez("plain.npz", x=np.arange(40).reshape(20, 2), y=np.arange(20))
    np.savez_compressed("packed.npz", x=np.arange(40).reshape(20, 2))
    with h5py.File("chunked.h5", "w") as file:
        file.create_dataset(
            "x", data=np.arange(600).reshape(30, 20), chunks=(4, 8), compression="gzip"
        )
        file["text"] = [f"row {n}" for n in range(30)]
    Path("videos").mkdir()
    write_video("videos/0.mp4", range(0, 200, 20))
    boxes = [annotation(9, 7, [1, 2, 10, 10]), annotation(4, 1, [3, 3, 5, 5])]
    write_coco("coco/annotations/instances_train2017.json", "coco/train2017", boxes)
    write_yolo(Path("yolo"), {"a": "0 0.5 0.5 0.2 0.2\n", "b": "1 0.4 0.4 0.2 0.2\n"})
    write("yolo/data.yaml", "train: images/train\nnames: [cat, dog]\n")

    pairs = {"type": "npy", "root": "ROOT/pairs", "fields": {"x": "x/*.npy", "y": "y/*.npy"}}
    manifest = {"type": "jsonl", "path": "ROOT/manifest.jsonl"}
    names = {"type": "tsv", "path": "ROOT/names.tsv"}
    partners = {"type": "files", "root": "ROOT", "fields": {"image": "flat", "mask": "masks/*.png"}}
    sources = [
        {"type": "images", "path": "ROOT/pictures"},
        {"type": "images", "path": "ROOT/pictures/val/"},
        {"type": "images", "path": "ROOT/flat", "labels": "ROOT/labels.csv", "masks": "../masks"},
        {"type": "images", "path": "ROOT/flat", "labels": "ROOT/captions", "label_type": "text"},
        {"type": "coco", "root": "ROOT/coco"},
        {"type": "yolo", "path": "ROOT/yolo"},
        pairs,
        {"type": "npy", "path": "ROOT/pairs/x/{2..7}.npy", "window": 2},
        {"type": "npy", "path": "ROOT/fortran"},
        {"type": "npy", "path": "ROOT/f*/*.npy", "unit": "file"},
        {"type": "npy", "path": "ROOT/plain.npz"},
        {"type": "npy", "path": "ROOT/packed.npz"},
        {"type": "hdf5", "path": "ROOT/chunked.h5", "window": 3, "columns": ["x"]},
        {"type": "hdf5", "path": "ROOT/chunked.h5"},
        {"type": "jsonl", "path": "ROOT/mixed"},
        {"type": "mix", "sources": {"far": pairs, "near": pairs | {"root": f"{Path.cwd()}/pairs"}}},
    ]
    lookup = {"type": "lookup", "from": "id", "source": names, "key": "id", "column": "name"}
    return [{"source": source} for source in sources] + [
        {"source": manifest, "decode": {"audio": {}, "name": lookup}},
        {"source": partners, "decode": {"image": {}, "mask": {}}},
        {"source": partners, "decode": {"image": {}, "mask": {}}, "transforms": {"cache": {}}},
        {"source": {"type": "files", "fields": {"video": "ROOT/videos"}}, "decode": {"video": {}}},
        {"source": pairs, "subset": {"rows": "ROOT/rows.txt"}},
        {"source": pairs, "subset": {"where": "y > 2"}, "loader": {"shuffle_block": "auto"}},
        {"source": pairs, "loader": {"max_tokens": 12, "length_of": "x"}},
    ]


@pytest.mark.parametrize("cache_gb", ["auto", 0])
def test_layouts_decoders_and_subsets(s3, cache_gb):
    configs, root = layouts(), s3.upload()
    s3.latency = 0.002
    for config in configs:
        assert_same(config | {"storage": {"cache_gb": cache_gb}}, root)


def test_a_local_table_may_name_urls(s3):
    for n in range(40):
        write(f"{n}.png", noise(5, 5, n))
    root = s3.upload()
    for name, start in (("near", Path.cwd()), ("far", root)):
        write(f"{name}.csv", "image\n" + "".join(f"{start}/{n}.png\n" for n in range(40)))
    near, far = (
        remote({"type": "csv", "path": name}, decode={"image": {}}, mode="process", workers=2)
        for name in ("near.csv", "far.csv")
    )
    with near, far:
        assert plain(list(far)) == plain(list(near))
        assert far.stats()["requests"] == len(s3.taken()) <= 80


def test_pictures_at_the_top_of_a_bucket(s3, s3_backend):
    bucket = type(s3.bucket)(s3_backend[0], f"top-{s3.prefix}")
    for n in range(8):
        write(f"{'ab'[n % 2]}/{n}.png", noise(5, 5, n))
    bucket.upload(Path.cwd(), "")
    assert_same({"source": {"type": "images", "path": "ROOT"}}, f"s3://{bucket.name}")


PLUGIN = """
import numpy as np
from pipelines import Context, Files, register


def scan(path):
    assert path.endswith(".txt")
    yield from ((at, at + 2, None) for at in range(0, len(open(path).read()), 2))


@register.source("scans_paths")
def scans_paths(context: Context, path: str):
    return Files(context, path).records(scan, lambda data, note: {"text": data.decode()})


@register.source("opens_paths")
def opens_paths(context: Context, path: str):
    files = Files(context, path)
    tables = [np.loadtxt(each, ndmin=1) for each in files.paths]
    read = lambda numbers, rows: {"n": np.array([tables[n][r] for n, r in zip(numbers, rows)])}
    return files.rows(map(len, tables), read)
"""


@pytest.mark.parametrize("kind", ["scans_paths", "opens_paths"])
def test_a_plugin_that_takes_only_local_paths(s3, kind, tmp_path_factory):
    plugin = write(tmp_path_factory.getbasetemp() / "takes_paths.py", PLUGIN)
    for n in range(12):
        write(f"{n}.txt", f"{n % 10}\n" * (n + 1))
    config = {"plugins": plugin, "source": {"type": kind, "path": "ROOT/*.txt"}}
    root = s3.upload()
    with pytest.raises(
        pipelines.ConfigError, match=r"0\.txt .* Raise storage.cache_gb".replace(" R", "\nR")
    ):
        job(config | {"storage": {"cache_gb": 0}}, root)
    assert_same(config, root)


def test_names_in_a_manifest_are_not_taken_for_parts_of_a_web_address(cache, tmp_path):
    names = ["h#1.txt", "h", "a%20b.txt", "a b.txt", "q?x=1.txt", "q"]
    for name in names:
        write(f"web/{name}", name)
    write("web/all.jsonl", "".join(json.dumps({"text": name}) + "\n" for name in names))
    with web_server(tmp_path / "web", tmp_path, ranges=True) as port:
        source = {"type": "jsonl", "path": f"http://127.0.0.1:{port}/al?.jsonl"}
        with remote(source, decode={"text": {}}) as loader:
            assert next(iter(loader))["text"] == names
