import os
import re
import shutil

from tests.helpers import ROOT, python, succeeded


def test_the_benchmarks_still_run():
    tiny = ["--scale", "0.001", "--rounds", "1", "--seconds", "0.001"]
    # All but idle-modes, which is the code of busy-modes.
    jobs = "short-rows long-rows cold many-files tsv parquet tokens dataset small-jpeg large-jpeg"
    tiny += ["--jobs", *jobs.split(), "cached-jpeg", "busy-modes", "planning", "memory"]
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
    for contender in (
        "DataLoader, hand-tuned",
        "Grain",
        "Hugging Face",
        "pandas",
        "torchvision",
        "sparse",
    ):
        assert contender in output
    assert ("SPDL" in output) == bool(shutil.which("ffmpeg"))
    assert os.path.getsize("chart.png")


def test_the_benchmarks_run_beside_a_release():
    tiny = ["--scale", "0.001", "--rounds", "1", "--seconds", "0.001", "--jobs", "dataset"]
    output = succeeded(python("-m", "benchmarks.beside_release", "HEAD", *tiny, cwd=ROOT))
    assert len(re.findall(r"\| An existing Dataset, \d workers \| \d+\.\d\d ", output)) == 2
