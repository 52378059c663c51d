"""The package runs, and gives the same batches, with none of what only POSIX systems have."""

import pickle
from pathlib import Path

import pipelines
from tests.helpers import ROOT, assert_same_batches, cli, python, succeeded, write
from tests.support.every_format import write_every_format

BARE = {"PYTHONPATH": str(ROOT / "tests/fixtures/bare_system")}
PRESETS = ["dataset=en_hi", "dataset=wiki_passages", "dataset=images split=val"]
WAYS = [
    "loader.workers=0",
    "loader.workers=2 loader.mode=thread",
    "loader.workers=1 loader.mode=process",
]
OTHERS = [
    "dataset=images split=val transforms.cache.before=to_tensor",
    "source=parquet source.path=. source.memory_mb=0 loader.shuffle=true",
    "source=npy source.path=. source.unit=file",
    *(f"source={name} source.path=." for name in ("jsonl", "text", "hdf5", "tar")),
]

SCRIPT = """
import ctypes, os, pickle, sys

register_at_fork = vars(os).pop("register_at_fork")
import pipelines
os.register_at_fork = register_at_fork  # which torch's build for Linux needs

# A worker runs this too, so it shows that workers lack the same.
assert not any(hasattr(os, name) for name in ("fork", "pread", "sysconf", "memfd_create"))
assert sys.modules["resource"] is sys.modules["fcntl"] is None
assert ctypes.CDLL.__init__.__module__ == "sitecustomize"

if __name__ == "__main__":
    results = []
    for job in sys.argv[1:]:
        with pipelines.load(*job.split()) as loader:
            results.append(([*loader, *loader], loader.state_dict(), loader.stats()["mode"]))
    with open("results.pickle", "wb") as file:
        pickle.dump(results, file)
"""


def modes_of_equal_runs(jobs, cache):
    succeeded(python(write("main.py", SCRIPT), *jobs, env=BARE | {"PIPELINES_CACHE": str(cache)}))
    results = pickle.loads(Path("results.pickle").read_bytes())
    for job, (batches, state, _) in zip(jobs, results, strict=True):
        loader = pipelines.load(*job.split(), "loader.workers=0")
        assert_same_batches(batches, [*loader, *loader])
        assert state == loader.state_dict()
    return [mode for _, _, mode in results]


def test_the_presets_run_inline_on_threads_and_in_spawned_processes(tmp_path):
    jobs = [f"{preset} {way}" for preset in PRESETS for way in WAYS]
    assert modes_of_equal_runs(jobs, tmp_path / ".cache") == ["inline", "thread", "process"] * 3


def test_the_other_formats_the_cache_step_and_the_command_line_run(tmp_path):
    write_every_format()
    cache = tmp_path / ".cache"
    modes_of_equal_runs([f"{job} {WAYS[0]}" for job in OTHERS], cache)
    listed = succeeded(cli("action=cache", f"cache_dir={cache}", env=BARE))
    assert "steps          1 entry" in listed
