import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    Arrays,
    assert_same_batches,
    cli,
    column,
    loader_of,
    noise,
    python,
    succeeded,
    write,
)

import pipelines
from pipelines import ConfigError, DataError
from pipelines.sources.images import source as images_module
from pipelines.storage.cache import record_file as records

CHAIN = {"scale": {"size": 20}, "cache": {}, "random_crop": {"size": 16}, "to_tensor": {}}
SOURCE = {"type": "images", "path": "d"}


@pytest.fixture(autouse=True)
def _pictures(cache):
    for number in range(6):
        write(f"d/images/{number}.png", noise(30 + number, 40, number))
        write(f"d/masks/{number}.png", noise(30 + number, 40, number)[..., 0])
        write(f"d/labels/{number}.txt", "ab"[number % 2])


@pytest.fixture
def opened(monkeypatch):
    """The pictures that this process has opened."""
    paths, open_picture = [], images_module.open_picture

    def watched(path, *options):
        paths.append(path)
        return open_picture(path, *options)

    monkeypatch.setattr(images_module, "open_picture", watched)
    return paths


def epochs(chain=CHAIN, **options):
    with loader_of(SOURCE, chain, batch_size=4, shuffle=True, **options) as loader:
        return [*loader, *loader]


def uncached(chain=CHAIN):
    return epochs({**chain, "cache": None})


def stored(cache):
    (path,) = (cache / "steps").iterdir()
    return path


def test_misses_and_hits_give_the_uncached_batches_and_each_picture_is_opened_once(opened):
    first, second = epochs(), epochs()
    assert len(opened) == 6
    assert_same_batches(first, uncached())
    assert_same_batches(second, first)


def test_what_other_ranks_and_processes_stored_is_used(opened):
    for rank in range(2):
        list(
            loader_of(
                SOURCE,
                CHAIN,
                {"rank": rank, "world_size": 2},
                workers=2,
                mode="process",
                batch_size=1,
            )
        )
    batches = epochs(seed=0, workers=2, mode="thread")
    assert not opened
    assert_same_batches(batches, uncached())


def test_a_batch_from_the_cache_is_its_receivers_own():
    def paint(sample):
        sample["image"][:] = 255 - sample["image"]
        return sample

    config = {"source": SOURCE, "transforms": {"scale": {"size": [8, 8]}, "cache": {}}}
    loader = pipelines.build(config | {"loader": {"workers": 0}}, transforms=[paint])
    assert_same_batches(list(loader), list(loader))


@pytest.mark.parametrize(
    "change",
    [
        lambda: write("d/images/2.png", noise(32, 40, 99)),
        lambda: write("d/masks/2.png", np.zeros((32, 40), np.uint8)),
        lambda: write("d/labels/2.txt", "b"),
    ],
)
def test_changed_data_is_never_served_stale_and_replaces_its_entry(change, cache):
    epochs()
    change()
    assert_same_batches(epochs(), uncached())
    assert stored(cache)


def test_only_the_steps_before_it_make_a_new_entry(opened):
    epochs()
    epochs({**CHAIN, "random_crop": {"size": 8}}, seed=5)
    assert len(opened) == 6
    other = {**CHAIN, "scale": {"size": 24}}
    assert_same_batches(epochs(other), uncached(other))


READER = """
from pipelines import register

@register.source("lines")
class Lines:
    def __init__(self, path: str):
        self.lines = open(path).read().split()
    def __len__(self):
        return len(self.lines)
    def read(self, indices):
        return {{"line": [self.lines[at] + "{suffix}" for at in indices]}}
"""


def test_a_plugins_entry_follows_its_code_and_the_files_that_its_options_name():
    def lines(text, suffix):
        if text:
            write("lines.txt", text)
        write("reader.py", READER.format(suffix=suffix))
        script = "import pipelines, sys; print(list(pipelines.load(*sys.argv[1:])))"
        arguments = "plugins=reader.py source=lines source.path=lines.txt transforms=cache"
        return succeeded(python("-B", "-c", script, *arguments.split())).strip()

    assert lines("a b", "!") == "[{'line': ['a!', 'b!']}]"
    assert lines("c d", "!") == "[{'line': ['c!', 'd!']}]"
    assert lines(None, "?") == "[{'line': ['c?', 'd?']}]"


def test_values_of_every_kind_come_back_as_they_were():
    values = {
        "text": ["한\0", ""],
        "raw": [b"\xff", b""],
        "ids": [[1, 2], [3, 4]],
        "meta": [{"a": None}, {"a": 1.5}],
        "half": list(np.float16([1, 2])),
        "flag": [True, False],
        "rows": list(np.zeros((2, 0, 3), ">i2")),
    }
    source = Arrays(**values)
    loader = loader_of(source, {"cache": {"key": "kinds"}})
    assert_same_batches([*loader, *loader], 2 * list(loader_of(Arrays(**values))))
    assert source.asked == [0, 1]


class Noisy:
    def __call__(self, sample, rng):
        return {**sample, "label": rng.random()}


@pytest.mark.parametrize(
    "step", [{"type": "random_flip"}, {"type": "pad"}, {"_target_": f"{__name__}.Noisy"}]
)
def test_a_random_step_before_it_is_refused(step):
    with pytest.raises(ConfigError, match=r"transforms\.cache\.before=odd"):
        epochs({"odd": step, **CHAIN})


def test_what_cannot_be_keyed_or_stored_is_refused():
    with pytest.raises(ConfigError, match=r"transforms\.cache\.key"):
        loader_of(Arrays(x=[1]), {"cache": {}})
    with pytest.raises(ConfigError, match='cannot store the set in "x"'):
        list(loader_of(Arrays(x=[{1}]), {"cache": {"key": "sets"}}))


def test_an_error_on_a_miss_among_hits_names_the_right_sample():
    chain = {"cast": {"dtype": "int8"}, "cache": {"key": "casts"}}
    source = Arrays(x=[1, 2, 300])
    next(iter(loader_of(source, chain, batch_size=2)))
    with pytest.raises(DataError, match="Sample 2"):
        list(loader_of(source, chain))


@pytest.mark.parametrize("obstacle", ["limit", "free space", "unwritable"])
def test_a_full_cache_says_so_once_and_the_batches_stay_right(obstacle, cache, monkeypatch, capsys):
    if obstacle == "free space":
        monkeypatch.setattr(records, "KEPT_FREE_BYTES", 10**18)
    if obstacle == "unwritable":
        write(cache / "steps", b"")
    chain = {**CHAIN, "cache": {"max_gb": 1e-5 if obstacle == "limit" else 1}}
    assert_same_batches(epochs(chain), uncached())
    assert capsys.readouterr().err.count("stores no more samples") == 1
    assert sum(path.stat().st_size for path in cache.glob("steps/*")) <= 10_000


def test_damage_anywhere_in_the_file_only_costs_misses(cache):
    expected, rng = epochs(), random.Random(0)
    whole = stored(cache).read_bytes()
    for at in [*range(0, 48, 5), *rng.sample(range(len(whole)), 10)]:
        flipped = whole[:at] + bytes([whole[at] ^ 0x18]) + whole[at + 1 :]
        for damaged in (whole[:at], flipped, whole[:at] + bytes(len(whole) - at)):
            stored(cache).write_bytes(damaged)
            assert_same_batches(epochs(), expected)


def test_writers_that_race_and_are_killed_leave_only_right_records(cache):
    script = """
import sys, numpy as np, pathlib
from pipelines.storage.cache.record_file import RecordFile
file = RecordFile(pathlib.Path("records"), 5000, 10**8)
for number in np.random.default_rng(int(sys.argv[1])).permutation(5000):
    file.put(np.array([number]), [np.full(8 * (1 + number % 300), number % 251, np.uint8)])
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, str(n)]) for n in range(3)]
    while not os.path.exists("records") or os.path.getsize("records") < 3 * 10**6:
        time.sleep(0.001)
    for writer in writers:
        writer.send_signal(signal.SIGKILL)
        writer.wait()
    found = records.RecordFile(Path("records"), 5000, 0).get(np.arange(5000))
    assert sum(record is not None for record in found) > 1000
    for number, record in enumerate(found):
        assert record is None or record.tolist() == [number % 251] * 8 * (1 + number % 300)


def test_the_action_lists_and_clears_only_its_own_files_even_during_a_run(cache):
    loader = loader_of(SOURCE, CHAIN, batch_size=4, shuffle=True)
    first = list(loader)
    pipelines.load("dataset=wiki_passages")
    mine = write(cache / "samples/mine.txt", "keep")
    assert succeeded(cli("action=cache")).count(" 1 entry") == 3
    succeeded(cli("action=cache", "action.clear=true"))
    assert [str(p) for p in cache.rglob("*") if p.is_file() and p.suffix != ".lock"] == [mine]
    assert_same_batches([*first, *loader], uncached())
    assert column(pipelines.load("dataset=wiki_passages"), "id")
