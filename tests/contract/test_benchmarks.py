import os
import re
import shutil
from pathlib import Path

import pytest

from tests.helpers import ROOT, noise, python, succeeded, write


def test_the_benchmarks_still_run():
    tiny = ["--scale", "0.001", "--rounds", "1", "--seconds", "0.001"]
    jobs = "short-rows long-rows cold many-files tsv parquet tokens dataset small-jpeg large-jpeg"
    tiny += ["--jobs", *jobs.split(), "cached-jpeg", "token-files", "planning"]
    output = succeeded(
        python(
            "-m",
            "benchmarks",
            *tiny,
            "--chart",
            os.path.abspath("chart.png"),
            cwd=ROOT,
            timeout=380,
        )
    )
    for contender in ("DataLoader, hand-tuned", "Grain", "Hugging Face", "pandas", "torchvision"):
        assert contender in output
    assert ("SPDL" in output) == bool(shutil.which("ffmpeg"))
    assert os.path.getsize("chart.png")


@pytest.mark.slow
def test_the_benchmarks_of_modes_and_memory_still_run():
    tiny = ["--scale", "0.001", "--rounds", "1", "--seconds", "0.001"]
    # idle-modes is the code of busy-modes.
    output = succeeded(
        python("-m", "benchmarks", *tiny, "--jobs", "busy-modes", "memory", "packing", cwd=ROOT)
    )
    assert "best fixed choice" in output
    assert "sparse" in output


@pytest.mark.slow
def test_the_benchmarks_run_beside_a_release():
    tiny = ["--scale", "0.001", "--rounds", "1", "--seconds", "0.001", "--jobs", "dataset"]
    output = succeeded(python("-m", "benchmarks.beside_release", "HEAD", *tiny, cwd=ROOT))
    assert len(re.findall(r"\| An existing Dataset, \d workers \| \d+\.\d\d ", output)) == 2


@pytest.mark.slow
def test_the_benchmarks_of_sound_and_video_still_run():
    tiny = ["--scale", "0.001", "--rounds", "1", "--seconds", "0.001"]
    output = succeeded(
        python("-m", "benchmarks", *tiny, "--jobs", "wav", "flac", "clips", cwd=ROOT)
    )
    for job in ("Speech, WAV", "Speech, FLAC", "Video clips"):
        assert job in output


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS")
def test_the_benchmarks_of_stores_still_run():
    tiny = ["--scale", "0.004", "--rounds", "1", "--jobs", "pictures", "rows", "second-epoch"]
    tiny += ["many-objects", "memory"]
    output = succeeded(python("-m", "benchmarks.stores", *tiny, cwd=ROOT, timeout=380))
    for row in ("WebDataset", "a parallel download", "from a disk", "indexed", "With none"):
        assert row in output


@pytest.mark.slow
def test_the_benchmarks_of_recipes_still_run():
    tiny = ["--scale", "0.001", "--rounds", "1", "--seconds", "0.001"]
    jobs = "--jobs", "resized-crop", "rand-augment", "imagenet-recipe", "multi-crop", "tar"
    for number in range(3):
        write(f"mine/{number}.JPG", noise(300, 400, number))
    write("mine/cut.jpg", Path("mine/0.JPG").read_bytes()[:2000])
    mine = "--photos", os.path.abspath("mine"), "--scratch", os.path.abspath("scratch")
    output = succeeded(python("-m", "benchmarks", *tiny, *mine, *jobs, "ffcv-jpeg", cwd=ROOT))
    for word in ("normalise", "RandAugment", "MixUp", "DINO", "WebDataset", "as JPEG"):
        assert word in output
    read = {path.resolve().name for path in Path("scratch").rglob("photo.jpg")}
    assert read == {"0.JPG", "1.JPG", "2.JPG"}


@pytest.mark.slow
def test_the_benchmarks_of_a_cluster_still_run():
    tiny = ["--scale", "0.002", "--rounds", "1", "--seconds", "0.001"]
    output = succeeded(python("-m", "benchmarks.cluster", *tiny, cwd=ROOT, timeout=380))
    for word in (
        "8 actors",
        "2 local processes",
        "Ray Data",
        "crop, uint8",
        "mode=auto",
        "Loop's thread",
    ):
        assert word in output


@pytest.mark.slow
def test_the_benchmarks_of_rows_still_run():
    tiny = ["--scale", "0.001", "--rounds", "1", "--seconds", "0.001", "--jobs"]
    jobs = "small-batches", "many-files-epoch", "beyond-memory", "hdf5", "jsonl"
    output = succeeded(python("-m", "benchmarks", *tiny, *jobs, cwd=ROOT))
    for word in ("batches of 32", "shuffled epoch", "the files in order", "h5py", "JSON Lines"):
        assert word in output
