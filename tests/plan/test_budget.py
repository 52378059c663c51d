import numpy as np
import pytest
import torch

from tests.helpers import Arrays, loader_of
from tests.support.corpus import LENGTHS, sequences


def test_a_budget_holds_for_every_field_once_padded():
    source = Arrays(a=[[1] * n for n in LENGTHS], b=[[1] * n for n in LENGTHS[::-1]])
    batches = list(
        loader_of(source, {"pad": {"multiple_of": 8}}, max_tokens=1000, length_of=["a", "b"])
    )
    assert max(batch[name].numel() for batch in batches for name in "ab") == 1000
    assert sum(len(batch["a"]) for batch in batches) == 3000


def test_the_shorter_field_of_a_large_corpus_is_batched_by_length_too():
    shorter = np.random.default_rng(0).integers(1, 50, 3000)
    source = Arrays(a=[[1] * 50] * 3000, b=[[1] * n for n in shorter])
    batches = loader_of(source, {"pad": {}}, max_tokens=1000)
    assert shorter.sum() > 0.9 * sum(batch["b"].numel() for batch in batches)


def test_budgeted_batches_differ_between_epochs_and_come_unsorted():
    def epochs(shuffle):
        options = {"max_tokens": 2000, "shuffle": shuffle, "with_index": True}
        loader = loader_of(sequences(LENGTHS), {"pad": {}}, **options)
        return [[frozenset(batch["_index"].tolist()) for batch in loader] for _ in range(2)]

    first, second = epochs(True)
    assert len(first) == len(second) > 10 * len(set(first) & set(second))
    fixed, again = epochs(False)
    assert fixed == again
    for batches in (first, fixed):
        longest = [LENGTHS[list(batch)].max() for batch in batches]
        assert abs(np.corrcoef(longest, range(len(longest)))[0, 1]) < 0.25


def hin(public, fields, **options):
    path = str(public / "en_hi/hin.txt")
    source = {"type": "tsv", "path": path, "names": ["en", "hi", "credit"], "columns": fields}
    transforms = {"tokenize": {"tokenizer": "bytes", "fields": fields}}
    return list(
        loader_of(
            source, transforms | ({} if "pack" in options else {"pad": {}}), shuffle=True, **options
        )
    )


def test_padding_and_filling_on_real_sentences(public):
    masks = [
        batch["en_mask"] for batch in hin(public, ["en", "hi"], max_tokens=2048, length_of="en")
    ]
    assert sum(int(mask.sum()) for mask in masks) > 0.95 * sum(mask.numel() for mask in masks)
    for field in ("en", "hi"):
        segments = torch.cat([batch["segment_ids"] for batch in hin(public, [field], pack=1024)])
        assert (segments > 0).float().mean() > 0.97


@pytest.mark.parametrize(
    ("tail", "size", "budget", "first_ranks", "ranks"),
    [("even", 52, 16, 1, 4), ("pad", 20, 32, 2, 3)],
)
def test_a_second_resume_goes_on_as_the_first_did(tail, size, budget, first_ranks, ranks):
    def run(rank, world_size, state=None):
        source = Arrays(t=[[1] * (1 + n * 7 % 16) for n in range(size)])
        sharding = {"tail": tail, "rank": rank, "world_size": world_size}
        loader = loader_of(source, {"pad": {}}, sharding, max_tokens=budget, with_index=True)
        if state:
            loader.load_state_dict(state)
        return [(batch["_index"].tolist(), loader.state_dict()) for batch in loader]

    for _, first_state in run(0, first_ranks)[:2]:
        unbroken = run(ranks - 1, ranks, first_state)
        for taken, (_, state) in enumerate(unbroken[:-1], 1):
            assert run(ranks - 1, ranks, state) == unbroken[taken:]
