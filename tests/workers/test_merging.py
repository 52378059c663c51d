import os
import pickle

import numpy as np
import pytest
import torch

from pipelines import DataError
from pipelines.core.steps import Step
from pipelines.workers.merging import merging
from tests.helpers import assert_same_batches, column, loader_of, write
from tests.support.token_files import write_megatron


class Rows:
    work, fixed_sample_bytes = "light", 16

    def __init__(self, size=1000, bad=()):
        self.size, self.bad, self.reads = size, bad, []

    def __len__(self):
        return self.size

    def read(self, indices):
        self.reads.append(len(indices))
        if bad := sorted(set(self.bad) & set(indices.tolist())):
            raise DataError(f"row {bad[0]} is torn")
        return {"x": np.stack([indices, -indices], axis=1)}


def one_by_one(source, *arguments, **options):
    return loader_of(source, *arguments, **options, timeout=60)


def test_the_first_batch_is_read_alone_and_later_ones_together():
    source = Rows(20_000)
    assert len(list(loader_of(source, batch_size=512))) == 40
    assert source.reads[:5] == [512, 1024, 2048, 4096, 4096]


@pytest.mark.parametrize(
    "options",
    [{"timeout": 60}, {"transforms": {"select": {"fields": "x"}}}],
    ids=str,
)
def test_batches_are_made_singly_where_more_is_done_to_them(options):
    source = Rows(100)
    assert len(list(loader_of(source, batch_size=10, **options))) == 10
    assert set(source.reads) == {10}


@pytest.mark.parametrize("tail", ["even", "pad", "drop", "uneven"])
@pytest.mark.parametrize("workers", [{}, {"workers": 2, "mode": "process"}], ids=str)
def test_batches_and_states_are_those_of_single_steps(tail, workers):
    sharding = {"tail": tail, "rank": 1, "world_size": 3}
    options = {"batch_size": 7, "shuffle": True, "with_index": True}
    loaders = [
        loader_of(Rows(), None, sharding, **options, **workers),
        one_by_one(Rows(), None, sharding, **options),
    ]
    merged, single = ([(batch, each.state_dict()) for batch in each] for each in loaders)
    assert_same_batches([batch for batch, _ in merged], [batch for batch, _ in single])
    assert [state for _, state in merged] == [state for _, state in single]
    assert loaders[0].stats()["samples"] == loaders[1].stats()["samples"]
    loaders[0].load_state_dict(merged[20][1])
    assert_same_batches(list(loaders[0]), [batch for batch, _ in single[21:]])


@pytest.mark.parametrize(
    ("source", "is_merged"),
    [
        ({"type": "npy", "path": "big_endian.npy"}, True),
        ({"type": "npy", "path": "big_endian.npy", "window": 3, "stride": 2}, True),
        ({"type": "npy", "path": "widths"}, False),
        ({"type": "npy", "path": "words.npy"}, False),
        ({"type": "tokens", "path": "tokens.bin", "window": 4}, True),
    ],
    ids=str,
)
def test_our_sources_are_merged_only_where_their_rows_are_alike(source, is_merged):
    write("big_endian.npy", np.arange(200).reshape(100, 2).astype(">i4"))
    write("widths/1.npy", np.zeros((8, 2)))
    write("widths/2.npy", np.ones((40, 3)))
    write("words.npy", np.array(["a", "bc"] * 30))
    write_megatron("tokens", [[n] * (1 + n % 5) for n in range(60)])
    loader = loader_of(source, batch_size=4)
    assert_same_batches(list(loader), list(one_by_one(source, batch_size=4)))
    assert hasattr(loader.source, "fixed_sample_bytes") == is_merged


@pytest.mark.parametrize("batch_size", [8, 1500])
def test_a_batch_belongs_to_its_receiver(batch_size):
    seen = []
    for batch in loader_of(Rows(20_000), batch_size=batch_size):
        seen += batch["x"][:, 0].tolist()
        assert batch["x"].untyped_storage().nbytes() == batch["x"].nbytes
        assert len(pickle.dumps(batch)) < batch["x"].nbytes + 1000
        batch["x"].fill_(-1)
    assert seen == list(range(20_000))


def test_a_small_batch_that_is_kept_does_not_keep_its_neighbours():
    steps = (Step(0, np.arange(8)) for _ in range(100))
    made = merging(lambda steps: ((s, {"x": s.indices.copy()}) for s in steps), 4096, steps)
    owners = [batch["x"] if batch["x"].base is None else batch["x"].base for _, batch in made]
    assert len(owners) == 100
    assert max(map(len, owners)) <= 4 * 8


def test_every_batch_before_a_bad_sample_is_delivered():
    loader, seen = loader_of(Rows(bad=[505]), batch_size=10), []
    with pytest.raises(DataError, match="row 505 is torn"):  # noqa: PT012
        for batch in loader:
            seen += batch["x"][:, 0].tolist()
    assert seen == list(range(500))


def test_a_skipped_sample_shortens_only_its_own_batch(capsys):
    batches = list(loader_of(Rows(bad=[505, 912]), batch_size=10, on_error="skip"))
    assert [at for at, batch in enumerate(batches) if len(batch["x"]) != 10] == [50, 91]
    assert [x for x, _ in column(batches, "x")] == [n for n in range(1000) if n not in (505, 912)]
    assert capsys.readouterr().err.count("row 505 is torn") == 1


def test_a_fault_in_the_steps_themselves_never_ends_a_pass_in_silence():
    def steps():
        yield from (Step(0, np.array([number])) for number in range(20))
        raise DataError("no more steps")

    def execute(steps):  # which, as the real one, takes steps before it answers
        return ((step, {"x": step.indices}) for step in list(steps))

    with pytest.raises(DataError, match="no more steps"):
        list(merging(execute, 4096, steps()))


def test_a_file_that_goes_missing_stops_the_pass_at_its_own_rows():
    for number in range(3):
        write(f"rows/{number}.npy", np.arange(50) + 50 * number)
    loader, seen = loader_of({"type": "npy", "path": "rows"}, batch_size=5), []
    os.remove("rows/2.npy")
    with pytest.raises(DataError, match=r"2\.npy cannot be read"):  # noqa: PT012
        for batch in loader:
            seen.append(batch["data"])
    assert torch.cat(seen).tolist() == list(range(100))
