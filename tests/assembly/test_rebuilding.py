import os
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from pipelines import ConfigError, DataError
from tests.helpers import assert_same_batches, column, noise, write
from tests.support.cluster import batches_of_all, counting, inline, on_actors, with_maker
from tests.support.proxy import refusal

PLUGIN = """
import os, sys, threading
import pipelines

def note(text):
    with open(os.path.join({folder!r}, "notes"), "a") as file:
        print(os.environ.get("NODE", "trainer"), text, file=file)

def watch(event, arguments):
    if event == "open" and str(arguments[0]).startswith({trainers_cache!r}):
        note(arguments[0])

if "NODE" in os.environ:
    sys.addaudithook(watch)

def scan(file):
    note("scans")
    yield from file.read().decode().split()

@pipelines.register.source("words")
class Words:
    def __init__(self, context: pipelines.Context, path: str):
        self.files = pipelines.Files(context, path, [".words"])
        self.lock, self.words = threading.Lock(), self.files.index(scan, opened=True)[0]

    def __len__(self):
        return len(self.words)

    def read(self, indices):
        import beside.spelling

        return {{"word": [beside.spelling.spelled(self.words[at]) for at in indices]}}
"""


def test_an_actor_needs_neither_the_users_files_nor_the_trainers_cache_and_builds_no_index(
    cluster, cache, monkeypatch
):
    plugin = PLUGIN.format(folder=os.getcwd(), trainers_cache=str(cache))
    write("code/words.py", plugin)
    write("code/lib/beside/__init__.py", "")
    write("code/lib/beside/spelling.py", "from .case import upper as spelled")
    write("code/lib/beside/case.py", "def upper(word): return word.upper()")
    write("a.words", " ".join(f"w{n}" for n in range(40)))
    monkeypatch.syspath_prepend("code/lib")
    config = {
        "plugins": ["code/words.py"],
        "cache_dir": str(cache),
        "source": {"type": "words", "path": "a.words"},
        "loader": {"batch_size": 4},
    }
    with on_actors(config, transforms=[with_maker]) as loader:
        shutil.rmtree("code")
        assert column(loader, "word") == [f"W{n}" for n in range(40)]
        batches_of_all(loader, 2)
    assert Path("notes").read_text() == "trainer scans\n"
    assert "beside" not in sys.modules


def test_a_table_and_its_lookup_are_indexed_by_the_trainer_alone(cluster, s3):
    rows = 40_000
    write(
        "data/passages.tsv", "id\ttext\n" + "".join(f"{n}\t{'x' * 500}{n}\n" for n in range(rows))
    )
    write("data/questions.jsonl", "".join(f'{{"passage": {n * 997}}}\n' for n in range(8)))
    root = s3.upload("data")
    passages = {"type": "tsv", "path": f"{root}/passages.tsv"}
    config = {
        "source": {"type": "jsonl", "path": f"{root}/questions.jsonl"},
        "decode": {
            "passage": {"type": "lookup", "source": passages, "key": "id", "column": "text"}
        },
        "storage": {"options": {"endpoint": s3.url}},
        "loader": {"batch_size": 4, "workers": 1},
    }
    with on_actors(config) as loader:
        s3.taken()
        batches = list(loader)
        assert sum(s3.data_taken()) < rows * 500 / 4
    assert_same_batches(batches, inline(config))


REFUSAL = r"The Ray node .* cannot make this loader's batches: "


def test_other_data_and_an_unreachable_path_are_refused(cluster):
    path = write("a.npy", np.arange(40))
    loader = on_actors({"source": {"type": "npy", "path": path}, "loader": {"workers": 1}})
    write(path, np.arange(40)[::-1])
    with pytest.raises(DataError, match=REFUSAL + "it differs from the trainer in the data of sou"):
        list(loader)
    os.remove(path)
    with pytest.raises((ConfigError, DataError), match=REFUSAL + r".*a\.npy.*\nEvery node needs"):
        list(loader)


def test_files_that_a_node_lacks_are_not_skipped_as_bad(cluster):
    paths = [write(f"photos/{n}.png", noise(4, 4, n)) for n in range(8)]
    config = {
        "source": {"type": "csv", "path": write("a.csv", "image,n\n" + ",1\n".join([*paths, ""]))},
        "decode": {"image": {}},
        "loader": {"workers": 1, "on_error": "skip"},
    }
    loader = on_actors(config)
    shutil.rmtree("photos")
    with pytest.raises(DataError, match=REFUSAL + r".*the files of decode\.image"):
        list(loader)


def test_a_changed_object_and_a_node_without_access_are_refused(cluster, s3):
    write("data/a.npy", np.arange(40))
    config = {
        "source": {"type": "npy", "path": s3.upload("data")},
        "storage": {"options": {"endpoint": s3.url}},
        "loader": {"workers": 1, "on_error": "skip"},
    }
    loader = on_actors(config)
    s3.put("a.npy", Path(write("b.npy", np.arange(40)[::-1])).read_bytes())
    with pytest.raises(DataError, match=REFUSAL + r".*a\.npy"):
        list(loader)
    loader = on_actors(config)
    s3.fault = lambda request: refusal(403, "AccessDenied")
    with pytest.raises(DataError, match=REFUSAL + r".*\n.*its own credentials"):
        list(loader)


def test_an_object_that_cannot_travel_is_named(cluster):
    lock = threading.Lock()
    with pytest.raises(ConfigError, match=r"cannot be sent to a Ray actor: .*lock.*\n.*_target_"):
        list(on_actors(counting(8), transforms=[lambda sample: lock and sample]))
