import json
import os
import signal
import time
from functools import partial
from itertools import count, islice, product
from pathlib import Path

import numpy as np
import pytest
from torch.utils.data import IterableDataset, get_worker_info
from tqdm import tqdm

from pipelines import ConfigError, DataError
from tests.helpers import column, loader_of, numbers, succeeded, torchrun, values, write
from tests.support.streams import counting, hugging_face, self_shuffling


class Counting(IterableDataset):
    def __iter__(self):
        return counting()


class SplitsItself(IterableDataset):
    def __iter__(self):
        info = get_worker_info()
        for value in range(info.id, 100, info.num_workers):
            yield {"value": value, "process": os.getpid()}


def on_ranks(stream, world, tail="even", kind="interleaved", **options):
    shardings = ({"rank": r, "world_size": world, "tail": tail, "type": kind} for r in range(world))
    return [loader_of(stream, None, sharding, **options) for sharding in shardings]


@pytest.mark.parametrize("stream", [counting, Counting(), self_shuffling, hugging_face()])
@pytest.mark.parametrize("shuffle", [False, True])
def test_each_sample_comes_once_on_any_workers_and_ranks(stream, shuffle):
    options = {"batch_size": 4, "shuffle": shuffle, "shuffle_buffer": 20}
    expected = [values(loader) for loader in on_ranks(stream, 3, **options)]
    assert sorted(value for rank in expected for batch in rank for value in batch) == [*range(100)]
    assert len(set(map(len, expected))) == 1
    for execution in ({"workers": 3}, {"workers": 2, "mode": "thread"}):
        assert [values(each) for each in on_ranks(stream, 3, **options, **execution)] == expected


@pytest.mark.parametrize("tail", ["even", "pad", "drop", "uneven"])
def test_a_stream_is_dealt_as_a_source_of_its_size_would_be(tail):
    for size, world, batch_size in product([*range(1, 14), 24, 25], (1, 2, 3), (1, 2, 4)):
        if tail == "drop" and size < world * batch_size:
            continue
        if tail == "even" and size < -(-size // (world * batch_size)) * world:
            continue  # a source pads from the start, which a stream cannot know to do
        for rank, stream in enumerate(
            on_ranks(partial(counting, size), world, tail, batch_size=batch_size)
        ):
            sharding = {"rank": rank, "world_size": world, "tail": tail}
            source = numbers(size, sharding=sharding, batch_size=batch_size)
            real = [
                [(b["value"][b["_valid"]] if tail == "pad" else b["value"]).tolist() for b in each]
                for each in (stream, source)
            ]
            assert real[0] == real[1], (size, world, batch_size)


def test_too_few_samples_for_the_ranks_are_padded():
    ranks = [list(loader) for loader in on_ranks(partial(counting, 5), 2, batch_size=1)]
    assert [values(rank) for rank in ranks] == [[[0], [2], [4]], [[1], [3], [2]]]
    assert ranks[1][-1]["_valid"].tolist() == [False]


def test_a_stream_that_splits_itself_is_read_in_parallel():
    batches = list(loader_of(SplitsItself(), stream_parts=4, workers=4))
    assert column(batches, "value") == list(range(100))
    assert len({*column(batches, "process")} - {os.getpid()}) == 4
    for workers in (0, 3):
        again = loader_of(SplitsItself(), stream_parts=4, workers=workers)
        assert values(again) == values(batches)
    assert get_worker_info() is None


def test_parts_of_a_stream_that_does_not_split_itself_are_refused():
    with pytest.raises(ConfigError, match="every part would repeat it"):
        list(loader_of(Counting(), stream_parts=2))


def test_the_shards_of_a_stream_can_go_to_the_ranks():
    ranks = [column(list(each), "value") for each in on_ranks(hugging_face(), 2, "uneven", "files")]
    assert sorted(ranks[0] + ranks[1]) == list(range(100))
    with pytest.raises(ConfigError, match=r"sharding\.tail=uneven"):
        list(on_ranks(hugging_face(), 2, "even", "files")[0])


def test_the_shuffle_buffer_is_seeded_and_bounded():
    def order(seed, epoch):
        loader = loader_of(counting, seed=seed, shuffle=True, shuffle_buffer=10, with_index=True)
        loader.set_epoch(epoch)
        batches = list(loader)
        assert column(batches, "_index") == column(batches, "value")
        return column(batches, "value")

    assert order(0, 0) == order(0, 0) != order(0, 1) != order(1, 1)
    assert all(value < position + 10 for position, value in enumerate(order(0, 0)))


@pytest.mark.parametrize("stream", [self_shuffling, hugging_face()])
def test_a_stream_resumes_by_replay_on_other_ranks(stream):
    first = on_ranks(stream, 4, batch_size=6, shuffle=True)
    seen = [value for loader in first for value in column(list(islice(loader, 2)), "value")]
    state = json.loads(json.dumps(first[0].state_dict()))
    assert [loader.state_dict() for loader in first] == [state] * 4
    for loader in on_ranks(stream, 3, batch_size=5, shuffle=True, workers=2):
        loader.load_state_dict(state)
        seen += column(list(loader), "value")
        assert loader.epoch == 1
    assert sorted(seen) == list(range(100))


def test_a_state_after_the_last_batch_and_seek():
    loader = loader_of(counting, batch_size=50)
    list(islice(loader, 2))
    assert loader.state_dict()["finished"]
    loader.seek(3, 1)
    assert values(loader) == [list(range(50, 100))]
    loader.seek(3, 9)
    with pytest.raises(DataError, match="ends after 100"):
        list(loader)
    with pytest.raises(ConfigError, match="order"):
        numbers(100).load_state_dict(loader.state_dict())


def test_a_stream_has_no_length_and_may_be_endless(capsys):
    loader = loader_of(lambda: ((value, -value) for value in count()), workers=2, progress=True)
    with pytest.raises(TypeError):
        len(loader)
    assert (loader.num_samples, tqdm(loader, disable=True).total) == (None, None)
    x, y = list(islice(loader, 3))[-1]
    assert x.tolist() == (-y).tolist() == list(range(64, 96))
    assert "Epoch 0: 3 batches" in capsys.readouterr().err


def test_a_running_generator_gives_one_epoch_and_then_an_error():
    loader = loader_of(counting(), workers=2)
    assert column(list(loader), "value") == list(range(100))
    with pytest.raises(ConfigError, match="only once"):
        list(loader)


def test_a_stream_may_fill_the_same_memory_again():
    def reusing():
        sample = {"value": np.zeros(1)}
        for _ in range(4):
            sample["value"] += 1
            yield sample

    assert values(loader_of(reusing)) == [[[1], [2], [3], [4]]]


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_comes_after_the_batches_before_it(workers):
    def failing():
        yield from counting(30)
        raise KeyError("gone")

    seen = []
    with pytest.raises(DataError, match="failing failed after 30 samples: KeyError"):
        seen.extend(loader_of(failing, batch_size=4, workers=workers))
    assert column(seen, "value") == list(range(28))


def test_a_killed_reader_is_replaced_and_a_stuck_one_times_out():
    seen = []
    for batch in loader_of(SplitsItself(), stream_parts=2, workers=2, batch_size=2):
        seen += batch["value"].tolist()
        if len(seen) == 2:
            os.kill(int(batch["process"][0]), signal.SIGKILL)
    assert seen == list(range(100))
    with pytest.raises(DataError, match=r"Waited 0\.3 seconds"):
        list(loader_of(lambda: iter([time.sleep(60)]), workers=1, timeout=0.3))


def test_streams_that_give_no_step_or_cannot_be_cached_are_refused():
    with pytest.raises(DataError, match="is empty"):
        list(loader_of(partial(counting, 0)))
    with pytest.raises(ConfigError, match="no steps"):
        list(loader_of(partial(counting, 3), drop_last=True))
    with pytest.raises(ConfigError, match="cannot follow a stream"):
        loader_of(counting, {"cache": {}})
    with pytest.raises(ConfigError, match="no ranges"):
        loader_of(counting, None, {"type": "contiguous"})
    with pytest.raises(ConfigError, match="is for streams"):
        len(numbers(4, sharding={"type": "self"}))


def test_a_generator_function_as_a_target_takes_options():
    loader = loader_of({"_target_": "tests.support.streams.counting", "size": 3})
    assert values(loader) == values(loader) == [[0, 1, 2]]


RANKS = """
import json, sys, torch, torch.distributed as dist, pipelines
dist.init_process_group("gloo")
rank, results = dist.get_rank(), {}

def own():
    return ({"value": 100 * rank + n} for n in range(5 + 9 * rank))

def longer():
    return ({"value": n} for n in range(40 + 16 * rank))

def run(stream, state=None, **sharding):
    config = {"sharding": sharding, "loader": {"batch_size": 4, "progress": False}}
    loader, batches, states = pipelines.build(config, source=stream), [], []
    if state:
        loader.load_state_dict(state)
    try:
        for batch in loader:
            dist.all_reduce(torch.ones(1))
            batches.append(batch["value"][batch.get("_valid", slice(None))].tolist())
            states.append(loader.state_dict())
    except pipelines.DataError as error:
        return str(error), None
    return batches, states

results["even"], states = run(own, type="self")
results["states"] = states
results["resumed"] = run(own, states[2], type="self")[0]
results["drop"] = run(own, type="self", tail="drop")[0]
results["secretly sharded"] = run(own)[0]
results["longer"] = run(longer)[0]
json.dump(results, open(f"{rank}.json", "w"))
dist.destroy_process_group()
"""


def test_ranks_with_unequal_streams_stay_in_step_or_all_fail():
    succeeded(torchrun(write("ranks.py", RANKS)))
    short, long = (json.loads(Path(f"{rank}.json").read_text()) for rank in range(2))
    assert short["even"] == [[0, 1, 2, 3], [4], [], []]
    assert [value for batch in long["even"] for value in batch] == list(range(100, 114))
    assert short["states"] == long["states"]
    assert short["states"][-1]["finished"]
    assert (short["resumed"], long["resumed"]) == ([[]], [[112, 113]])
    assert (short["drop"], long["drop"]) == ([[0, 1, 2, 3]], [[100, 101, 102, 103]])
    for rank in (short, long):
        assert "start with different samples" in rank["secretly sharded"]
        assert "end at different points" in rank["longer"]


LEAVING = """
import weakref, torch.distributed as dist, pipelines
from torch.distributed.distributed_c10d import _world
dist.init_process_group("gloo")
config = {"loader": {"batch_size": 2, "progress": False}}
loader = pipelines.build(config, source=lambda: ({"value": n} for n in range(16)))
assert len(list(loader)) == 4
next(batches := iter(loader))
groups = [weakref.ref(group) for group in _world.pg_map]
dist.destroy_process_group()
assert [group() for group in groups] == [None, None]
try:
    next(batches)
except pipelines.DataError as error:
    print(error)
"""


def test_a_stream_keeps_no_process_group_alive_whose_threads_could_abort_the_exit():
    printed = succeeded(torchrun(write("leaving.py", LEAVING)))
    assert printed.count("The process group was destroyed") == 2
