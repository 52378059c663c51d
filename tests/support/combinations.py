"""Draws a config at random. A new feature joins by adding its choice to `draw_case`.

Every source has the fields `id` and `label`, and the transforms make tokens that tell their id.
"""

import io
import json
import tarfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pyarrow
import pyarrow.parquet

from tests.support.token_files import write_megatron

CLASSES = 3
POSITIONS = 100


def label_of(number):
    return number * number % 7 % CLASSES


def tokens_of(number):
    return [number * POSITIONS + at for at in range(1 + number * 5 % 13)]


def with_tokens(sample, bad):
    number = int(np.asarray(sample["id"]))
    if number in bad:
        raise ValueError("unreadable")
    assert sample["label"] == label_of(number)
    return {"id": number, "tokens": np.array(tokens_of(number))}


def as_document(sample):
    """A token file holds documents of the id, the label and a delimiter."""
    return {"id": sample["input_ids"][0], "label": sample["input_ids"][1]}


def with_noise(sample, rng, bad):
    if sample["id"] in bad:
        raise ValueError("unusable")
    return sample | {"noise": rng.random()}


def with_picture(sample):
    pixels = np.random.default_rng(sample["id"]).integers(0, 256, (9, 9, 3), np.uint8)
    return sample | {"image": pixels, "kind": label_of(sample["id"])}


class First:
    """A decoder that makes a window stand for its first row."""

    takes_values = True

    def __call__(self, value):
        return np.ravel(value)[0]


def write_tar(path, columns):
    with tarfile.open(path, "w") as shard:
        for number, label in zip(*columns.values(), strict=True):
            for suffix, value in (("id.cls", number), ("cls", label)):
                member = tarfile.TarInfo(f"{number}.{suffix}")
                member.size = len(str(value))
                shard.addfile(member, io.BytesIO(str(value).encode()))


def write_hdf5(path, columns):
    with h5py.File(path, "w") as file:
        file.update(columns)


def rows_of(columns):
    return [{"id": n, "label": label} for n, label in zip(*columns.values(), strict=True)]


WRITERS = {
    "npz": lambda path, columns: np.savez(path, **columns),
    "tsv": lambda path, columns: path.write_text(
        "id\tlabel\n" + "".join("{id}\t{label}\n".format(**row) for row in rows_of(columns))
    ),
    "jsonl": lambda path, columns: path.write_text("\n".join(map(json.dumps, rows_of(columns)))),
    "json": lambda path, columns: path.write_text(json.dumps(rows_of(columns), indent=1)),
    "parquet": lambda path, columns: pyarrow.parquet.write_table(
        pyarrow.table(columns), path, row_group_size=4
    ),
    "h5": write_hdf5,
    "tar": write_tar,
}
SECTIONS = {
    "npz": {"type": "npy"},
    "tsv": {"type": "tsv", "types": {"id": "int", "label": "int"}},
    "jsonl": {"type": "jsonl"},
    "json": {"type": "jsonl"},
    "parquet": {"type": "parquet"},
    "h5": {"type": "hdf5"},
    "tar": {"type": "tar", "fields": {"id": "id.cls", "label": "cls"}},
}


@dataclass
class Late:
    value: int
    shape = ()

    def realise(self):
        return np.array(self.value)


class Deferring:
    """A plugin's source, whose ids are deferred values."""

    def __init__(self, numbers):
        self.numbers = numbers

    def __len__(self):
        return len(self.numbers)

    def read(self, indices):
        numbers = [self.numbers[at] for at in indices]
        return {"id": list(map(Late, numbers)), "label": list(map(label_of, numbers))}


def columns_of(numbers):
    return {"id": list(numbers), "label": list(map(label_of, numbers))}


def dataset(numbers):
    return rows_of(columns_of(numbers))


def arrays(numbers):
    return {name: np.array(values) for name, values in columns_of(numbers).items()}


def stream(numbers):
    return lambda: iter(dataset(numbers))


def partner_files(numbers, folder):
    """A file for each value, which only `decode` reads."""
    for name, values in columns_of(numbers).items():
        (folder / name).mkdir(parents=True)
        for number, value in zip(numbers, values, strict=True):
            (folder / name / f"{number}.json").write_text(str(value))
    return {"type": "files", "root": str(folder), "fields": {"id_at": "id", "label_at": "label"}}


def token_file(numbers, folder, rng):
    documents = [[number, label_of(number), 999] for number in numbers]
    path = write_megatron(folder / "a", documents)
    unit = rng.choice([{"unit": "document"}, {"unit": "document", "eos": 999}, {"window": 3}])
    own = {"fields_of_it": {"_target_": f"{__name__}.as_document"}}
    return {"type": "tokens", "path": path, "transforms": own} | unit


def label_lookup(numbers, folder):
    path = folder / "labels.tsv"
    folder.mkdir(exist_ok=True)
    WRITERS["tsv"](path, columns_of(numbers[::-1]))
    source = SECTIONS["tsv"] | {"path": str(path)}
    return {"type": "lookup", "from": "id", "source": source, "key": "id", "column": "label"}


def source_of(kind, numbers, folder, rng, window):
    if kind == "files":
        return partner_files(numbers, folder)
    if kind == "tokens":
        return token_file(numbers, folder, rng)
    if kind not in WRITERS:
        return {"_target_": f"{__name__}.{kind}", "numbers": list(numbers)}
    folder.mkdir(parents=True)
    for at, part in enumerate(np.array_split(numbers, rng.randint(1, 4))):
        rows = range(part[0], part[-1] + (window or 1))
        WRITERS[kind](folder / f"{at}.{kind}", columns_of(rows))
    windows = {"window": window, "stride": 1} if window else {}
    return SECTIONS[kind] | {"path": str(folder)} | windows


@dataclass
class Case:
    config: dict
    sources: list[range]
    """The ids of each."""
    bad: set[int]
    is_stream: bool
    filtered: set[int]
    """The ids that `rows` and `where` drop."""


def draw_case(rng, folder: Path):
    def sometimes(chance=0.3):
        return rng.random() < chance

    mixable = ["npz", "tsv", "jsonl", "json", "parquet", "h5", "dataset", "arrays", "Deferring"]
    is_mix = sometimes(0.4)
    kinds = rng.choices([*mixable, "tokens", "tokens"], k=rng.randint(2, 3))
    if not is_mix:
        kinds = [rng.choice([*mixable, "tar", "files", "stream", "stream"])]
    is_stream = kinds == ["stream"]
    ids = [range(100 * at + 1, 100 * at + rng.randint(12, 70)) for at in range(len(kinds))]
    window = rng.randint(2, 4) if kinds in (["npz"], ["h5"]) and sometimes(0.7) else None
    sections = {
        f"s{at}": source_of(kind, numbers, folder / f"s{at}", rng, window)
        for at, (kind, numbers) in enumerate(zip(kinds, ids, strict=True))
    }
    source = {"type": "mix", "sources": sections} if is_mix else sections["s0"]
    if is_mix and sometimes(0.6):
        source["weights"] = {name: rng.randint(1, 4) for name in sections}
    if is_mix and sometimes():
        source["size"] = rng.randint(20, 150)
    if is_mix and sometimes(0.4):
        weights = {name: rng.randint(name == "s1", 4) for name in sections}
        source["stages"] = [{"at": rng.randrange(200), "weights": weights}]
    has_fields = "tokens" not in kinds  # before its own transforms

    splits = {"splits": {"train": 0.7, "val": 0.3}, "seed": rng.randrange(9)}
    subset = splits if sometimes(0.4) else {}
    if sometimes(0.2):
        subset["limit"] = rng.randint(10, 30)
    if subset and has_fields and not is_stream and sometimes():
        subset["stratify"] = "label"
    if "splits" in subset and not is_mix and sometimes():
        subset["group"] = "id" if is_stream else "label"
    elif "splits" in subset and not (is_stream or "stratify" in subset) and sometimes(0.5):
        subset["order"] = "sequential"
    filtered = set()
    if has_fields and sometimes():
        rest = rng.randrange(4)
        subset["where"] = f"{'id[0]' if window else 'id'} % 4 != {rest}"
        filtered |= {number for each in ids for number in each if number % 4 == rest}
    if not (is_mix or is_stream) and sometimes(0.2):
        subset["rows"] = rng.sample(range(len(ids[0])), len(ids[0]) - 3)
        filtered |= {number for at, number in enumerate(ids[0]) if at not in subset["rows"]}
    decoded = ["id", "label"] if window else ["label"] if has_fields and sometimes(0.2) else []
    decode = {field: {"_target_": f"{__name__}.First"} for field in decoded}
    if kinds == ["files"]:
        decode = {field: {"type": "json", "from": f"{field}_at"} for field in ("id", "label")}
    # A lookup takes no deferred keys.
    if has_fields and not window and "Deferring" not in kinds and sometimes(0.2):
        decode["label"] = label_lookup([number for each in ids for number in each], folder)

    loader = {"shuffle": sometimes(0.7), "shuffle_buffer": 7, "progress": False}
    batching = "count" if is_stream else rng.choice(["count", "count", "max_tokens", "pack"])
    if batching != "count":
        loader |= {
            batching: rng.randint(13, 40) if batching == "max_tokens" else rng.choice([3, 5, 9, 30])
        }
        if is_mix and batching == "pack" and sometimes(0.7):
            source["by"] = "tokens"
    elif loader["shuffle"] and not is_stream and sometimes():
        loader |= {"shuffle_block": rng.randint(1, 6), "shuffle_window": rng.randint(1, 4)}
    if batching == "max_tokens" and sometimes(0.7):
        loader["max_rows"] = rng.randint(1, 5)
        if sometimes(0.7):
            loader |= {"length_of": "id", "max_tokens": ids[-1].stop * rng.uniform(1, 4)}
    if not (is_mix or is_stream) and sometimes(0.2):
        loader["balance"] = "label"

    if batching != "pack" and not (is_stream or "shuffle_block" in loader) and sometimes(0.4):
        loader["group_by"] = "_source" if is_mix and sometimes(0.5) else "label"

    sharding = {"tail": rng.choice(["even", "even", "pad", "drop", "uneven"])}
    if batching == "count" and not (is_stream or "group_by" in loader) and sometimes():
        has_files = kinds[0] in WRITERS and not is_mix and "balance" not in loader
        sharding["type"] = "files" if has_files and sometimes(0.5) else "contiguous"

    early, late = [], []
    if sometimes(0.4):
        loader |= {"on_error": "skip", "max_bad_share": 1}
        early, late = ([rng.choice(each) for each in ids * 2] for _ in range(2))
    transforms = {"tokens": {"_target_": f"{__name__}.with_tokens", "bad": early}}
    if not is_stream and sometimes():
        transforms["cache"] = {"key": "any"}
    if batching != "pack":
        transforms["pad"] = {"fields": "tokens"}
    transforms["noise"] = {"_target_": f"{__name__}.with_noise", "bad": late}

    config = {"seed": rng.randrange(99), "cache_dir": str(folder / "cache"), "source": source}
    if sometimes(0.25) and "length_of" not in loader:
        config["collate"] = {"type": "causal_lm", "flatten": sometimes()}
        loader["with_index"] = True
    elif batching == "count" and sometimes(0.5):
        own = {"random_crop": {"size": 6}, "rand_augment": {}}
        transforms["picture"] = {"_target_": f"{__name__}.with_picture"}
        transforms["views"] = {"image": {"count": 2, "transforms": own}}
        transforms["mixup"] = {"alpha": 1, "cutmix_alpha": 1, "classes": CLASSES, "label": "kind"}
    config |= {"subset": subset, "transforms": transforms, "sharding": sharding, "loader": loader}
    if "shuffle_block" in loader and sometimes(0.6):
        loader["shuffle_block"] = "auto"
    if sometimes(0.25):  # fsspec's own name for the disk, which is read as any store is
        config["storage"] = {"cache_gb": rng.choice(["auto", 0, 0.0001])}
        for section in sections.values():
            for key in section.keys() & {"path", "root"}:
                section[key] = f"local://{section[key]}"
            if section.get("type") == "parquet" and sometimes(0.7):
                section["memory_mb"] = 0
    return Case(config | {"decode": decode}, ids, {*early, *late}, is_stream, filtered)
