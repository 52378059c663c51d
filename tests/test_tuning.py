"""The speed-ups do what they claim, and change no batch. Speeds are for the benchmarks."""

import multiprocessing
import os
import resource
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import ROOT, assert_same_batches, loader_of, python, succeeded, values, write

import pipelines
from pipelines.batch.read_ahead import ReadAhead
from pipelines.core.steps import Step
from pipelines.core.work import Work
from pipelines.storage.file_set import joined_spans
from pipelines.system import cores
from pipelines.workers import executor, pace
from pipelines.workers import mode_choice as choice
from pipelines.workers.mode_choice import Choice, WorkerSettings
from pipelines.workers.pace import Pace


class Watched:
    def __init__(self):
        self.events = []

    def __len__(self):
        return 8

    def read_ahead(self, indices):
        self.events.append(("hint", int(indices[0])))

    def read(self, indices):
        self.events.append(("read", int(indices[0])))
        return {"value": indices}


def storage_reads(monkeypatch, counts):
    usage = (SimpleNamespace(ru_inblock=count, ru_majflt=0) for count in counts)
    monkeypatch.setattr(resource, "getrusage", lambda _: next(usage))


def test_inline_a_source_hears_of_samples_steps_before_it_reads_them(monkeypatch):
    storage_reads(monkeypatch, range(100))
    source = Watched()
    list(loader_of(source, batch_size=2))
    assert source.events[:5] == [("hint", 0), ("hint", 2), ("hint", 4), ("read", 0), ("hint", 6)]


def test_hints_pause_while_nothing_is_read_from_storage_and_then_resume(monkeypatch):
    storage_reads(monkeypatch, [0] * 1000 + [*range(1, 11)])
    hinted = []
    ahead = ReadAhead(hinted.extend)
    for number in range(1010):
        ahead.announce(Step(0, np.array([number]), None))
    assert hinted[-10:] == list(range(1000, 1010))
    assert 10 < len(hinted) < 30


def test_neighbouring_spans_are_announced_as_one():
    spans = np.array([[1, 0, 10], [0, 90_000, 90_010], [0, 20, 30], [0, 0, 20], [2, 5, 5]])
    assert joined_spans(*spans.T).tolist() == [[0, 0, 30], [0, 90_000, 90_010], [1, 0, 10]]


@pytest.mark.skipif(not os.path.exists("/proc/self/smaps"), reason="needs Linux")
@pytest.mark.parametrize(
    ("options", "random"),
    [({}, False), ({"shuffle": True}, True), ({"shuffle": True, "shuffle_block": 4}, False)],
)
def test_files_are_mapped_for_random_access_only_under_a_full_shuffle(options, random):
    path = os.path.abspath(write("a.npy", np.arange(64)))
    loader = loader_of({"type": "npy", "path": path}, **options)
    list(loader)
    with open("/proc/self/smaps") as file:
        flags = file.read().partition(path)[2].partition("VmFlags:")[2].partition("\n")[0]
    assert ("rr" in flags.split()) == random
    assert flags


@pytest.mark.parametrize(("mode", "workers"), [("auto", 0), ("thread", 2), ("process", 2)])
def test_memory_is_used_again_but_never_while_any_view_of_it_lives(mode, workers):
    rows = np.arange(60, dtype=np.int32)[:, None].repeat(2**18, axis=1)
    source = {"type": "npy", "path": write("a.npy", rows)}
    kept = {}
    with loader_of(source, batch_size=1, workers=workers, mode=mode) as loader:
        for number, batch in enumerate(loader):
            assert batch["data"].unique().tolist() == [number]
            if number % 7 == 0:
                kept[number] = batch["data"][0, 5:9].numpy()[1:]
    assert {number: view.tolist() for number, view in kept.items()} == {n: [n] * 3 for n in kept}


def test_a_forked_child_keeps_its_batch_intact():
    rows = np.arange(20, dtype=np.int32)[:, None].repeat(2**16, axis=1)
    fork = multiprocessing.get_context("fork")
    done, seen = fork.Event(), fork.Value("i", -1)

    def look(array):
        done.wait()
        seen.value = array.max()

    with loader_of(
        {"type": "npy", "path": write("a.npy", rows)}, batch_size=1, workers=1, mode="process"
    ) as loader:
        batches = iter(loader)
        child = fork.Process(target=look, args=(next(batches)["data"].numpy(),))
        child.start()
        assert sum(1 for _ in batches) == 19
    done.set()
    child.join()
    assert seen.value == 0


INLINE, THREADS = Choice("inline", 0, ""), Choice("thread", 2, "")


@pytest.mark.parametrize(
    ("now", "work", "milliseconds", "expected"),
    [
        (INLINE, Work.LIGHT, (0.2, 0.2, 0, 0, 0.2), ("inline", 0)),
        (INLINE, Work.LIGHT, (2, 2, 0.01, 0.01, 2), ("inline", 0)),
        (INLINE, Work.LIGHT, (1, 1, 100, 1, 2), ("inline", 0)),
        (INLINE, Work.LIGHT, (2, 2, 5, 0, 2), ("thread", 1)),
        (INLINE, Work.LIGHT, (50, 2, 5, 0, 2), ("thread", 8)),
        (THREADS, Work.NATIVE, (20, 0, 0, 0, 39), ("thread", 2)),
        (THREADS, Work.NATIVE, (0.1, 0, 50, 50, 60), ("thread", 2)),
        (THREADS, Work.NATIVE, (20, 0, 0, 0, 4), ("thread", 8)),
        (THREADS, Work.NATIVE, (6, 0, 10, 10, 20), ("process", 2)),
        (THREADS, Work.NATIVE, (28, 0, 10, 10, 60), ("process", 2)),
    ],
)
def test_auto_reconsiders_from_the_pace(now, work, milliseconds, expected, monkeypatch):
    monkeypatch.setattr(choice, "start_method", lambda: "fork")
    measured = Pace(*(each / 1000 for each in milliseconds))
    assert (
        choice.reconsider(now, WorkerSettings("auto", 8, "auto", None), work, measured)[:2]
        == expected
    )


def test_changing_workers_in_the_middle_of_a_pass_changes_no_batch(monkeypatch):
    ways = {
        "inline": Choice("thread", 3, ""),
        "thread": Choice("process", 2, ""),
        "process": INLINE,
    }
    monkeypatch.setattr(pace, "_WINDOW_SECONDS", 0)
    monkeypatch.setattr(executor, "reconsider", lambda now, *_: ways[now.mode])
    with pipelines.load("dataset=en_hi", "loader.batch_size=150") as loader:
        batches, modes = zip(
            *((batch, loader._executor.choice.mode) for batch in loader), strict=True
        )
    assert set(modes) == set(ways)
    assert_same_batches(
        batches, list(pipelines.load("dataset=en_hi", "loader.batch_size=150", "loader.workers=0"))
    )


def test_the_stopwatch_tells_waiting_from_working(monkeypatch):
    clock = SimpleNamespace(wall=0.0, cpu=0.0)
    monkeypatch.setattr(pace, "perf_counter", lambda: clock.wall)
    for name in ("thread_time", "process_time"):
        monkeypatch.setattr(pace, name, lambda: clock.cpu)
    stopwatch = pace.Stopwatch()
    for _ in range(4):
        clock.wall, clock.cpu = clock.wall + 5, clock.cpu + 4
        stopwatch.asked()
        clock.wall, clock.cpu = clock.wall + 3, clock.cpu + 1
        measured = stopwatch.answered()
    assert measured == Pace(3, 1, 5, 4, 5)


@pytest.mark.parametrize(
    ("affinity", "ranks", "files", "expected"),
    [
        (64, 1, {}, 64),
        (8, 1, {}, 8),
        (64, 8, {}, 8),
        (8, 8, {}, 8),
        (16, 8, {}, 2),
        (64, 1, {"cpu.max": "max 100000"}, 64),
        (64, 2, {"cpu.max": "800000 100000"}, 4),
        (64, 1, {"job/cpu.max": "250000 100000", "job/task/cpu.max": "max 100000"}, 3),
        (64, 1, {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        (64, 1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_cores_respect_affinity_quotas_and_neighbours(
    affinity, ranks, files, expected, tmp_path, monkeypatch
):
    for name, text in {**files, "own": "0::/job/task\n"}.items():
        write(name, text)
    monkeypatch.setattr(cores, "_CGROUP", tmp_path)
    monkeypatch.setattr(cores, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(affinity), raising=False)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    assert cores.usable_cores() == expected


@pytest.mark.parametrize("mode", ["thread", "process"])
def test_workers_use_one_torch_thread_and_the_training_loop_keeps_its_own(mode):
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    config = {"source": {"type": "synthetic", "size": 1}, "loader": {"mode": mode}}
    try:
        loader = pipelines.build(config, transforms=[lambda _: {"value": torch.get_num_threads()}])
        assert (values(loader), torch.get_num_threads()) == ([[1]], 3)
    finally:
        torch.set_num_threads(before)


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
