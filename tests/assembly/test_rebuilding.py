import contextlib
import os
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from pipelines import ConfigError, DataError
from tests.helpers import ROOT, assert_same_batches, column, noise, python, succeeded, write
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


@pytest.mark.slow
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
    with pytest.raises((ConfigError, DataError), match=REFUSAL + r".*a\.npy.*\nEvery [^.]*\.$"):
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
    with pytest.raises(DataError, match=REFUSAL + f".* by {s3.url}.\n.*endpoint or credentials"):
        list(loader)


def test_an_object_that_cannot_travel_is_named(cluster):
    lock = threading.Lock()
    with pytest.raises(ConfigError, match=r"cannot be sent to a Ray actor: .*lock.*\n.*_target_"):
        list(on_actors(counting(8), transforms=[lambda sample: lock and sample]))


@pytest.mark.parametrize("on_error", ["skip", "raise"])
def test_a_file_that_only_the_trainer_has_is_named_with_the_node(cluster, on_error):
    # Each process finds its own open files there.
    with open(write("private", "x")) as file:
        private = f"/proc/self/fd/{os.dup2(file.fileno(), 987)}"

    paths = [{3: "absent", 6: private}.get(number, "private") for number in range(8)]
    rows = "".join(f"{number},{path}\n" for number, path in enumerate(paths))
    source = {
        "type": "csv",
        "path": write("a.csv", f"value,text\n{rows}"),
        "types": {"value": "int"},
    }
    config = counting(8, workers=1, on_error=on_error) | {"source": source, "decode": {"text": {}}}
    loader = on_actors(config)
    with loader, contextlib.ExitStack() as stack:
        stack.callback(os.close, 987)
        if on_error == "skip":
            assert next(iter(loader))["value"].tolist() == [0, 1, 2]
        loader.seek(0, 1)
        with pytest.raises(
            DataError, match=f"node .* cannot read {private}, which this machine can"
        ):
            list(loader)


SHUFFLING = """
import random

FACTOR = 1

class Shuffled:
    def __init__(self):
        self.items = random.sample(range(100), 20)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return {"item": self.items[index], "scaled": FACTOR * index}
"""


def test_a_dataset_draws_alike_as_it_is_made_and_state_that_actors_lack_is_told(
    cluster, monkeypatch, capfd
):
    write("shuffling_dataset.py", SHUFFLING)
    monkeypatch.syspath_prepend(".")
    config = {"source": {"_target_": "shuffling_dataset.Shuffled"}, "loader": {"workers": 1}}
    with on_actors(config, ray={"compare": True}) as loader:
        assert column(loader, "item") == loader.source.items
        assert "differs" not in capfd.readouterr().err
        loader.close()
        sys.modules.pop("shuffling_dataset").FACTOR = 10
        list(loader)
    assert 'differs from the one that this machine makes, in "scaled".' in capfd.readouterr().err


EXTRA = """
@pipelines.register.transform("negated")
class Negated:
    def __call__(self, sample):
        return {"value": -sample["value"]}
"""
WITH_EXTRA = """
import sys
sys.path.insert(0, {!r})
import pipelines
overrides = "source=synthetic source.size=2 transforms=negated loader.mode=ray loader.workers=1"
print(next(iter(pipelines.load(*overrides.split())))["value"].tolist())
"""


@pytest.mark.slow
def test_a_plugin_beside_the_shipped_ones_travels(cluster, tmp_path):
    for name in ("pipelines", "plugins", "conf"):
        shutil.copytree(ROOT / name, tmp_path / "checkout" / name)
    write("checkout/plugins/extra.py", "import pipelines\n" + EXTRA)
    script = write("elsewhere/train.py", WITH_EXTRA.format(str(tmp_path / "checkout")))
    assert succeeded(python(script)).split() == ["[0,", "-1]"]
