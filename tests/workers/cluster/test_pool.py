import gc
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import pipelines
from pipelines import DataError
from pipelines.core.steps import StreamedStep
from tests.helpers import assert_same_batches, column, noise, write
from tests.support.cluster import (
    batches_of_all,
    counting,
    inline,
    makers_of,
    on_actors,
    with_maker,
)

PICTURES = {
    "source": {"type": "images", "path": "photos"},
    "transforms": {
        "scale": {"size": 72},
        "cache": {},
        "random_crop": {"size": 64},
        "to_tensor": {},
        "mixup": {"alpha": 0.5},
    },
    "loader": {"batch_size": 5, "shuffle": True},
}


def test_batches_are_those_of_no_workers_and_writable_and_a_state_resumes_anywhere(cluster, cache):
    for number in range(23):
        write(f"photos/{number % 3}/{number}.jpg", noise(80, 90 + number, number))
    with on_actors(PICTURES) as loader:
        batches = list(loader)
        copies = [{name: each.clone() for name, each in batch.items()} for batch in batches]
        for batch in batches:
            assert batch["image"].numpy().flags.writeable
            batch["image"].zero_()
        loader.seek(0, 2)
        state, rest = loader.state_dict(), list(loader)
        assert not any(batch["image"].any() for batch in batches)
    assert not list(cache.glob("steps/*"))
    assert [name for name in "ab" if list(cluster.cache_of(name).glob("steps/samples-*"))]
    assert_same_batches(copies, inline(PICTURES))
    assert_same_batches(rest, copies[2:])
    with on_actors(PICTURES, "loader.workers=0") as loader:
        loader.load_state_dict(state)
        assert_same_batches(list(loader), rest)


def test_a_dataset_that_draws_gives_the_same_and_its_bad_samples_are_skipped(cluster):
    class Noisy(torch.utils.data.Dataset):
        def __len__(self):
            return 30

        def __getitem__(self, index):
            if index == 7:
                raise OSError("unreadable")
            noise = torch.rand(3) + np.random.rand()
            return {"x": noise, "wide": torch.tensor([index], dtype=torch.uint16)}

    config = {"loader": {"batch_size": 4, "on_error": "skip"}}
    objects = {"source": Noisy(), "collate": torch.utils.data.default_collate}
    with on_actors(config, **objects) as loader:
        assert_same_batches(list(loader), inline(config, **objects))
        assert loader.stats()["skipped"] == 1


def test_a_killed_actor_and_a_lost_node_cost_no_sample_and_a_new_node_is_used(cluster, capfd):
    for name in "cd":
        cluster.add(name, shared="spot")
    config, options = counting(200), {"resources": {"spot": 1}}
    with on_actors(config, ray=options, transforms=[with_maker]) as loader:
        pids = dict(batches_of_all(loader, 2))
        values = []
        for step, batch in enumerate(loader):
            values += batch["value"].tolist()
            if step == 5:
                os.kill(pids["c"], signal.SIGKILL)
            if step == 20:
                cluster.remove("d")
        assert values == list(range(200))
        cluster.add("e", shared="spot")
        assert {node for node, _ in batches_of_all(loader, 2)} == {"c", "e"}
    assert "Others redo its batches" in capfd.readouterr().err


class StuckOn:
    """Holds up whatever runs on one node, while a file is there."""

    def __init__(self, node):
        self.node, self.file = node, Path("stuck").absolute()

    def __call__(self, sample):
        while os.environ.get("NODE") == self.node and self.file.exists():
            time.sleep(0.01)
        return with_maker(sample)


def test_an_actor_that_is_stuck_holds_up_no_batch_and_is_used_again(cluster):
    with on_actors(counting(100), transforms=[StuckOn("b")]) as loader:
        batches_of_all(loader, 2)
        write("stuck", "")
        batches = list(loader)
        assert column(batches, "value") == list(range(100))
        assert {makers_of(batch)[0] for batch in batches} == {"a"}
        os.remove("stuck")
        assert len(batches_of_all(loader, 2)) == 2


def test_errors_come_in_their_turn_and_a_timeout_names_the_samples(cluster):
    def troubled(sample):
        if sample["value"] == 9:
            raise KeyError("no such word")
        if sample["value"] == 17:
            raise type("PanicException", (BaseException,), {})("in Rust")
        if sample["value"] == 13:
            time.sleep(600)
        return sample

    with on_actors(counting(20, timeout=3, prefetch=1), transforms=[troubled]) as loader:
        batches = iter(loader)
        assert column([next(batches), next(batches)], "value") == list(range(8))
        with pytest.raises(DataError, match="no such word") as raised:
            next(batches)
        assert "In a Ray actor on" in str(raised.value.__cause__)
        loader.seek(0, 4)
        with pytest.raises(DataError, match="PanicException: in Rust"):
            next(iter(loader))
        loader.seek(0, 3)
        with pytest.raises(DataError, match="Waited 3 seconds for the samples 12, 13"):
            list(loader)


def test_a_sample_that_kills_every_actor_is_named(cluster):
    def fatal(sample):
        return os._exit(1) if sample["value"] == 9 else sample

    values = []
    with on_actors(counting(12), transforms=[fatal]) as loader:  # noqa: SIM117
        with pytest.raises(DataError, match="actors have died on the samples 8, 9, 10, 11"):
            values.extend(value for batch in loader for value in batch["value"].tolist())
    assert values == list(range(8))


def test_a_stream_is_read_here_and_transformed_there_and_no_step_is_kept(cluster):
    def samples():
        yield from ({"value": number} for number in range(22))

    def steps_alive():
        return sum(type(each) is StreamedStep for each in gc.get_objects())

    config = {"loader": {"batch_size": 4, "workers": 1}}
    with on_actors(config, source=samples(), transforms=[with_maker]) as loader:
        gc.collect()
        gc.disable()
        try:
            before, batches = steps_alive(), list(loader)
            assert steps_alive() <= before + 1
        finally:
            gc.enable()
    assert column(batches, "value") == list(range(22))
    assert set(column(batches, "node")) <= {"a", "b"}


def test_the_passes_before_training_and_check_run_on_the_actors(cluster, cache, act):
    write("rows.jsonl", "".join(f'{{"text": "{"ab" * n}", "n": {n}}}\n' for n in range(1, 60)))
    write(
        "noting.py",
        "import os, pipelines\n"
        "@pipelines.register.transform('noting')\n"
        "class Noting:\n"
        "    def __call__(self, sample):\n"
        "        with open('makers', 'a') as file:\n"
        "            print(os.environ.get('NODE'), os.getpid(), file=file)\n"
        "        return sample\n",
    )
    config = write(
        "job.yaml",
        "plugins: [noting.py]\n"
        "source: {type: jsonl, path: rows.jsonl}\n"
        "subset: {where: len(text) > 10}\n"
        "transforms: {noting: {}, tokenize: {tokenizer: bytes}, pad: {}}\n"
        "loader: {mode: ray, workers: 1, max_tokens: 300, length_of: text, balance: n}\n",
    )

    def makers():
        lines = Path("makers").read_text().splitlines()
        os.remove("makers")
        return [line for line in lines if not line.startswith("None")]

    with pipelines.load(config) as loader:
        before_training = makers()
        assert len(before_training) >= 59 + 54
        assert len(set(before_training)) == 1
        batches = list(loader)
    with pipelines.load(config, "loader.workers=0", "cache_dir=other") as loader:
        assert_same_batches(batches, list(loader))
    makers()
    assert "54" in act(config, "action=check")
    assert len(makers()) >= 54
