"""Presets for data sets that are tables, JSON or Parquet."""

import gzip
import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pipelines
from tests.helpers import column, write
from tests.support.decoding import encoded


def load(preset, *overrides):
    return pipelines.load(
        f"dataset={preset}", "loader.workers=0", "loader.progress=false", *overrides
    )


@pytest.mark.parametrize("name", ["image", "img"])
def test_hf_parquet(name, capsys):
    features = {name: {"_type": "Image"}, "label": {"names": list("abcd"), "_type": "ClassLabel"}}
    noted = {"huggingface": json.dumps({"info": {"features": features}})}
    labels = {"train": [0, 1], "validation": [2], "test": [3]}
    os.makedirs("repo/data")
    write("repo/README.md", "")
    for split, own in labels.items():
        files = [encoded(np.full((9, 12, 3), 50 * label, np.uint8)) for label in own]
        pictures = [{"bytes": data, "path": None} for data in files]
        table = pa.table({name: pictures, "label": own}, metadata=noted)
        pq.write_table(table, f"repo/data/{split}-00000-of-00001.parquet")
    renaming = ["source.columns={img:image,label:null}"] if name == "img" else []
    for split, own in zip(["train", "val", "test"], labels.values(), strict=True):
        loader = load("hf_parquet", "source.path=repo", f"split={split}", *renaming)
        (batch,) = loader
        assert loader.classes == list("abcd")
        assert batch["image"].shape == (len(own), 3, 224, 224)
        assert sorted(batch["label"].tolist()) == own
        assert (255 * batch["image"][:, 0, 0, 0]).round().tolist() == (50 * batch["label"]).tolist()
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("prefix", "names"),
    [
        ("", [f"pixel{n}" for n in range(784)]),
        ("fashion-mnist_", [f"pixel{n + 1}" for n in range(784)]),
        ("mnist_", [f"{n // 28 + 1}x{n % 28 + 1}" for n in range(784)]),
        ("mnist_", None),
    ],
    ids=["digit recognizer", "fashion", "mnist in csv", "no header"],
)
def test_mnist_csv(prefix, names, capsys):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 784))
    options = [] if names else ["source.names=[label,...]"]
    write("d/sample_submission.csv", "ImageId,Label\n1,0\n")
    for split, labels in (("train", [0, 1]), ("test", [2])):
        first = 1 if split == "test" and not prefix else 0  # the competition keeps those labels
        rows = ([["label", *names]] if names else []) + [[n, *pixels[n]] for n in labels]
        lines = (",".join(map(str, row[first:])) + "\r\n" for row in rows)
        write(f"d/{prefix}{split}.csv", "".join(lines))
        (batch,) = load("mnist_csv", "source.path=d", f"split={split}", *options)
        order = labels if first else batch["label"].tolist()
        assert sorted(order) == labels
        expected = pixels[order].reshape(-1, 1, 28, 28)
        assert np.array_equal((255 * batch["image"]).round(), expected)
    assert not capsys.readouterr().err


def test_mnist_without_a_header_is_told_so_and_no_more(capsys):
    write("d/train.csv", f"5{',0' * 784}\n7{',9' * 784}\n")
    load("mnist_csv", "source.path=d")
    (said,) = capsys.readouterr().err.splitlines()
    assert "If the file has no header" in said


def test_a_path_where_a_preset_takes_a_root():
    with pytest.raises(
        pipelines.ConfigError, match=r"source\.root=VALUE, in place of source\.path"
    ):
        load("voc", "source.path=d")


def test_alpaca(capsys):
    records = [{"instruction": f"Say {n}.", "input": "", "output": str(n)} for n in range(100)]
    path = write("alpaca_data.json", json.dumps(records, indent=4))
    splits = [
        list(load("alpaca", f"source.path={path}", f"split={split}"))
        for split in ("train", "val", "test")
    ]
    batches = [batch for each in splits for batch in each]
    assert [len(column(each, "input")) for each in splits] == [98, 1, 1]
    assert sorted(map(int, column(batches, "output"))) == list(range(100))
    assert column(batches, "instruction") == [f"Say {n}." for n in column(batches, "output")]
    assert not capsys.readouterr().err


def test_dpr(capsys):
    rows = "".join(f'{n}\t"Passage ""{n}"""\tTitle\n' for n in range(1, 6))
    write("d/psgs_w100.tsv.gz", gzip.compress(f"id\ttext\ttitle\n{rows}".encode()))

    def contexts(numbers):
        return [{"title": "", "text": "", "score": 1.5, "passage_id": str(n)} for n in numbers]

    for split, name, negatives in (("train", "train", [4, 2]), ("val", "dev", [3])):
        record = {
            "dataset": f"nq_{name}_psgs_w100",
            "question": name,
            "answers": ["yes"],
            "positive_ctxs": contexts([5]),
            "negative_ctxs": contexts([1]),
            "hard_negative_ctxs": contexts(negatives),
        }
        write(f"d/biencoder-nq-{name}.json", json.dumps([record], indent=4))
        (batch,) = load("dpr", "source.root=d", f"split={split}")
        assert batch == {
            "question": [name],
            "answers": [["yes"]],
            "positives": [['Passage "5"']],
            "hard_negatives": [[f'Passage "{n}"' for n in negatives]],
        }
    assert not capsys.readouterr().err
