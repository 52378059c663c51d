import os

import pytest
import torch

import pipelines
from tests.helpers import ROOT, assert_same_batches, column, write

PRESETS = sorted((ROOT / "conf/dataset").glob("*.yaml"))
# The others are layouts of public data sets, which tests/contract/layouts writes.
WITH_SAMPLE_DATA = [preset for preset in PRESETS if "???" not in preset.read_text()]


@pytest.mark.parametrize("preset", WITH_SAMPLE_DATA, ids=lambda p: p.stem)
@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_every_preset_runs_on_sample_data_and_says_so(preset, split, capsys):
    with pipelines.load(
        f"dataset={preset.stem}", f"split={split}", "loader.with_index=true"
    ) as loader:
        indices = next(iter(loader))["_index"].tolist()
    is_by_length = preset.stem in ("translation", "pretraining", "chat")
    assert is_by_length or (indices == sorted(indices)) == (split != "train")
    assert indices != sorted(indices) or split != "train"
    assert "sample data" in capsys.readouterr().err
    assert not os.listdir()


def test_the_preset_crops_at_random_only_for_training():
    train = pipelines.load(
        "dataset=images", "transforms.random_crop.size=64", "loader.with_index=true"
    )
    first, second = next(iter(train)), next(iter(train))
    assert first["image"].shape == (32, 3, 64, 64)
    assert not torch.equal(first["_index"], second["_index"])
    test = pipelines.load("dataset=images", "split=test", "transforms.random_crop.size=64")
    batches = list(test)
    assert batches[0]["image"].shape == (32, 3, 64, 64)
    assert column(batches, "label") == [0] * 16 + [1] * 16 + [2] * 16
    assert_same_batches(batches, list(test))


@pytest.mark.parametrize("more", ["", "\tcredit", "\ta\tb"])
def test_the_translation_preset_reads_two_columns_of_any_file(more):
    path = write("pairs.txt", f"Hi.\tनमस्ते।{more}\nRun, now!\tभागो!{more}\n")
    (batch,) = pipelines.load("dataset=translation", f"source.path={path}")
    assert list(batch) == ["source", "target", "source_mask", "target_mask"]
    pairs = {
        bytes(batch["source"][n][batch["source_mask"][n]].tolist()).decode(): bytes(
            batch["target"][n][batch["target_mask"][n]].tolist()
        ).decode()
        for n in range(2)
    }
    assert pairs == {"Hi.": "नमस्ते।", "Run, now!": "भागो!"}
