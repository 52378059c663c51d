import random
from collections import namedtuple

import datasets
import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset, TensorDataset

import pipelines
from pipelines import ConfigError, DataError
from tests.helpers import column, loader_of, noise
from tests.support.datasets import Made, live, plain

Pair = namedtuple("Pair", "x y")


EXECUTIONS = [{}, {"workers": 3, "mode": "process"}, {"workers": 2, "mode": "thread"}]


def pair(index):
    return torch.full((2,), float(index)), index


def noisy(index):
    return {"i": index, "a": random.random(), "b": np.random.rand(), "c": torch.rand(())}


def global_states():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()


@pytest.mark.parametrize(
    "make",
    [
        pair,
        lambda i: [np.full(3, i, np.int16), i / 2],
        lambda i: Pair(i, f"word {i}"),
        lambda i: {"x": i, "meta": {"name": str(i), "flag": i % 2 == 0}},
        lambda i: ((torch.tensor(i), torch.tensor(-i)), {"y": i}),
        lambda i: torch.tensor([i, i], dtype=torch.bfloat16),
        lambda i: f"text {i}",
    ],
)
def test_a_dataset_gives_the_batches_that_dataloader_gives(make):
    assert plain(list(live(Made(make)))) == plain(list(DataLoader(Made(make), 4)))


@pytest.mark.parametrize("execution", EXECUTIONS)
def test_pairs_unpack_even_with_added_fields(execution):
    loader = live(Made(pair), with_index=True, shuffle=True, device="cpu", **execution)
    seen = []
    for batch in loader:
        x, y = batch
        assert x[:, 0].tolist() == y.tolist() == batch["_index"].tolist()
        seen += y.tolist()
    assert sorted(seen) == list(range(10)) != seen


def test_a_named_tuple_keeps_its_class_and_the_loader_its_dataset():
    dataset = Made(lambda i: Pair(i, -i))
    loader = live(dataset)
    assert next(iter(loader)).y.tolist() == [0, -1, -2, -3]
    assert loader.source is dataset


def test_getitems_is_asked_for_whole_batches():
    class Batched(Made):
        def __getitems__(self, indices):
            asked.append(indices)
            return [pair(index) for index in indices]

    asked = []
    assert [y.tolist() for _, y in live(Batched(None, 6))] == [[0, 1, 2, 3], [4, 5]] == asked


def test_a_dataset_is_not_touched_outside_the_workers():
    class Lazy(Made):
        opened = False

        def read(self, path):
            raise AssertionError("its own helper is no source's read")

        def __getitem__(self, index):
            self.opened = True
            return index, index

    dataset = Lazy(None)
    with live(dataset, workers=2) as loader:
        assert len(list(loader)) == 3
        loader.state_dict()
    assert not dataset.opened


def test_a_collate_function_gets_the_samples_as_the_dataset_made_them():
    dataset = Made(lambda i: (Image.new("L", (i + 1, 1)), torch.arange(i)))
    loader = pipelines.build({"loader": {"workers": 0}}, source=dataset, collate=lambda s: s)
    picture, numbers = next(iter(loader))[3]
    assert (picture.size, numbers.tolist(), type(numbers)) == ((4, 1), [0, 1, 2], torch.Tensor)


def test_transforms_see_the_items_of_a_tuple_as_fields():
    dataset = Made(lambda i: (Image.fromarray(noise(20, 30, i)), i))
    x, y = next(iter(loader_of(dataset, {"scale": {"size": 10}, "to_tensor": {}})))
    assert (x.shape, x.dtype, y.tolist()) == ((10, 3, 10, 15), torch.float32, list(range(10)))
    renamed = next(iter(loader_of(dataset, {"select": {"fields": {"1": "label"}}})))
    assert list(renamed) == ["label"]


def test_a_failing_item_is_named_or_skipped():
    dataset = Made(lambda i: (i, 1 / (i - 5)))
    with pytest.raises(DataError, match=r"Made\[5\] failed: ZeroDivisionError"):
        list(live(dataset))
    kept = [x for xs, _ in live(dataset, on_error="skip") for x in xs.tolist()]
    assert kept == [0, 1, 2, 3, 4, 6, 7, 8, 9]


@pytest.mark.parametrize("execution", EXECUTIONS)
def test_a_random_dataset_is_reproducible_and_leaves_the_global_generators_alone(execution):
    expected = list(live(Made(noisy), batch_size=10))
    before = global_states()
    with live(Made(noisy), batch_size=3, shuffle=True, **execution) as loader:
        first, second = list(loader), list(loader)
    assert global_states() == before
    for name in "abc":
        by_index = dict(zip(column(first, "i"), column(first, name), strict=True))
        assert [by_index[i] for i in range(10)] == column(expected, name)
        assert len({*column(first, name), *column(second, name)}) == 20
    assert column(first, "a") != column(first, "b")


def test_a_random_collate_function_is_reproducible():
    def batches(workers):
        config = {"source": {"type": "synthetic", "size": 64}, "loader": {"workers": workers}}
        return list(pipelines.build(config, collate=lambda samples: random.random()))

    assert batches(0) == batches(2)
    assert len(set(batches(0))) == 2


def test_a_random_dataset_is_refused_before_the_cache_step(cache):
    with pytest.raises(ConfigError, match="before the cache step draws random numbers"):
        list(loader_of(Made(noisy), {"cache": {"key": "a"}}))


def test_a_cached_dataset_keeps_its_form(cache):
    for _ in range(2):
        x, y = next(iter(loader_of(Made(pair), {"cache": {"key": "a"}})))
        assert x[:, 0].tolist() == y.tolist() == list(range(10))


def test_a_dataset_is_sharded_and_resumed():
    def on(rank, world):
        sharding = {"rank": rank, "world_size": world}
        return loader_of(
            Subset(Made(pair, 50), range(40)), None, sharding, batch_size=3, shuffle=True
        )

    first = [on(rank, 2) for rank in range(2)]
    seen = [y for loader in first for y in next(iter(loader))[1].tolist()]
    for rank in range(3):
        loader = on(rank, 3)
        loader.load_state_dict(first[0].state_dict())
        seen += [y for _, ys in loader for y in ys.tolist()]
    assert sorted(seen) == list(range(40))


@pytest.mark.parametrize("execution", EXECUTIONS[:2])
def test_a_hugging_face_dataset(execution):
    rows = {
        "text": list("abcde"),
        "ids": [[i] * (i + 1) for i in range(5)],
        "label": [0, 1] * 2 + [0],
    }
    dataset = datasets.Dataset.from_dict(rows).cast_column(
        "label", datasets.ClassLabel(names=["no", "yes"])
    )
    loader = loader_of(datasets.DatasetDict(train=dataset), {"pad": {}}, **execution)
    (batch,) = loader
    assert (batch["text"], batch["label"].tolist()) == (rows["text"], rows["label"])
    assert batch["ids"][1].tolist() == [1, 1, 0, 0, 0]
    assert loader.classes == ["no", "yes"]


def test_a_collate_function_may_deal_with_any_sample_itself():
    def collated(source, **options):
        config = {"loader": {"workers": 0, **options}}
        return next(iter(pipelines.build(config, source=source, collate=list)))

    odd = [{"a": 1}, None, {"a": 2, "b": 3}]
    assert collated(odd) == collated(iter(odd)) == odd
    assert collated(odd, with_index=True)[2] == {"a": 2, "b": 3, "_index": 2}
    assert type(collated(TensorDataset(torch.arange(3)))[0][0]) is torch.Tensor
    assert column(list(live([{"a": 1}, None], on_error="skip")), "a") == [1]


def test_added_fields_survive_the_trainers_moves_to_a_device():
    from accelerate.utils import send_to_device
    from lightning.fabric.utilities import move_data_to_device

    batch = next(iter(live(Made(pair), with_index=True)))
    for move in (send_to_device, move_data_to_device):
        moved = move(batch, torch.device("meta"))
        assert [each.device.type for each in (*moved, moved["_index"])] == ["meta"] * 3


@pytest.mark.parametrize("transforms", [[], [lambda sample: {"x": sample["x"].add_(1)}]])
def test_nothing_writes_into_a_datasets_own_memory(transforms):
    rows = [{"x": torch.zeros(2)} for _ in range(3)]
    config = {"loader": {"workers": 0, "batch_size": 1}}
    for batch in pipelines.build(config, source=rows, transforms=transforms):
        batch["x"] += 1
    assert not any(row["x"].any() for row in rows)
