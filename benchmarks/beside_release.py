"""Times our side of each job under this working tree and under an earlier commit, in turns."""

import argparse
import gc
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.harness import Bench, Trial, spread

ROOT = Path(__file__).resolve().parent.parent
# The first release lacks a section, a transform or an option of each.
_NEWER = (
    "wav", "flac", "clips", "tar", "beyond-memory", "ffcv-jpeg", "rand-augment", "imagenet-recipe",
    "multi-crop", "token-files",
)  # fmt: skip


class Side:
    """A process that sets up one job after another with the code in `tree`, and times on demand."""

    def __init__(self, tree: Path, arguments: list[str]) -> None:
        command = [sys.executable, "-m", "benchmarks.beside_release", *arguments, "--serve"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, cwd=tree, stdin=pipe, stdout=pipe, text=True)

    def ask(self, request: str) -> str:
        print(request, file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        if not answer:
            sys.exit("A side has failed. See its error above.")
        return answer.strip()

    def close(self) -> None:
        self._process.communicate()


def serve(options: argparse.Namespace) -> None:
    """Answers "next" with a job's name, or with nothing after the last, and "time" with a rate."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a peer prints is no answer
    from benchmarks.__main__ import RACES

    def hand_over(job: str, trial: Trial) -> None:
        print(job, file=answers)
        while input() == "time":
            print(trial(), file=answers)

    gc.freeze()
    input()
    for job in options.jobs or [job for job in RACES if job not in _NEWER]:
        RACES[job](Bench(options.scratch, options.scale, 0, options.seconds, hand_over))
    print(file=answers)


def check_out(commit: str, tree: Path) -> None:
    """With today's benchmarks, so that only the package differs."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tree, filter="data")
    shutil.copytree(ROOT / "benchmarks", tree / "benchmarks", dirs_exist_ok=True)


def compare(new: Side, old: Side, rounds: int) -> None:
    print("| Job | Speed now over then |\n|---|--:|")
    while True:
        job, _ = new.ask("next"), old.ask("next")
        if not job:
            return
        ratios = []
        for number in range(rounds + 1):
            turns = (new, old) if number % 2 else (old, new)
            rates = {side: float(side.ask("time")) for side in turns}
            ratios.append(rates[new] / rates[old])
        median, least, most = spread(ratios[1:])  # the first round pays for imports
        print(f"| {job} | {median:.2f} ({least:.2f}-{most:.2f}) |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.beside_release", description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--jobs", nargs="+", help="default: all that the first release can run")
    parser.add_argument("--scratch", type=Path, help="keeps the data; default: a temporary folder")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of the data")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=0.5, help="the length of one timing")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options)
        return
    with tempfile.TemporaryDirectory(prefix="pipelines-benchmarks-") as temporary:
        tree, scratch = Path(temporary, "release"), options.scratch or Path(temporary)
        check_out(options.commit, tree)
        arguments = [*sys.argv[1:], f"--scratch={scratch.resolve()}"]
        with closing(Side(ROOT, arguments)) as new, closing(Side(tree, arguments)) as old:
            compare(new, old, options.rounds)


if __name__ == "__main__":
    main()
