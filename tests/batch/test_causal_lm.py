import inspect

import numpy as np
import pytest
import torch
import transformers

import pipelines
from pipelines import ConfigError, DataError
from tests.helpers import Arrays, assert_same_batches
from tests.support.token_files import cut, write_bare

RNG = np.random.default_rng(0)
DOCS = [[*RNG.integers(1, 50, length).tolist(), 0] for length in (6, 0, 11, 2, 1, 15, 4, 8)]
LABELS = [[token if token % 3 else -100 for token in each] for each in DOCS]


def model_of(name, attention):
    torch.manual_seed(0)
    shared = {"vocab_size": 50, "initializer_range": 0.5, "bos_token_id": 0, "eos_token_id": 0}
    shared |= {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.GPT2Config(**shared)
    if name == "llama":
        config = transformers.LlamaConfig(**shared, intermediate_size=16)
    return transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation=attention
    ).eval()


def one_by_one(model, docs, labels):
    losses = []
    for ids, own in zip(docs, labels, strict=True):
        logits, targets = model(torch.tensor([ids])).logits[0, :-1], torch.tensor(own[1:]).long()
        losses.append(torch.nn.functional.cross_entropy(logits, targets, reduction="sum"))
    return sum(losses) / sum(label != -100 for own in labels for label in own[1:])


def batches(source, transforms=None, collate=None, sharding=None, **options):
    config = {"transforms": transforms, "collate": {"type": "causal_lm", **(collate or {})}}
    config |= {"sharding": sharding, "loader": {"workers": 0, "progress": False, **options}}
    if isinstance(source, dict):
        return list(pipelines.build(config | {"source": source}))
    return list(pipelines.build(config, source=source))


FORMS = {
    "packed": {"pack": 20},
    "ragged": {},
    "padded": {"transforms": {"pad": {"value": -100, "multiple_of": 8}}},
    "padded first": {"transforms": {"pad": {"side": "start", "fields": "input_ids", "value": 7}}},
    "budget": {"transforms": {"pad": {}}, "max_tokens": 200},
}


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("name", ["gpt2", "llama"])
@torch.no_grad()
def test_the_loss_is_that_of_the_documents_one_by_one(name, attention):
    model = model_of(name, attention)
    takes = {*inspect.signature(model.forward).parameters}
    takes |= {*transformers.utils.TransformersKwargs.__annotations__}
    write_bare("a.bin", np.concatenate(DOCS))
    windows = {"type": "tokens", "path": "a.bin", "dtype": "uint16", "window": 9}
    rows, pieces = cut([np.concatenate(DOCS)], 9), cut(DOCS, 9)
    cases = [(windows, {}, rows, rows), (windows | {"eos": 0}, {}, pieces, pieces)]
    for form in FORMS.values():
        cases.append((Arrays(input_ids=DOCS, id=range(8)), form, DOCS, DOCS))
        cases.append((Arrays(input_ids=DOCS, labels=LABELS), form, DOCS, LABELS))
    for source, form, docs, labels in cases:
        for flatten in (False, True):
            (batch,) = batches(source, collate={"flatten": flatten}, **form)
            assert batch.keys() <= takes
            torch.testing.assert_close(model(**batch).loss, one_by_one(model, docs, labels))


def test_the_flattened_form_is_that_of_transformers_own_collator():
    (ours,) = batches(Arrays(input_ids=DOCS, labels=LABELS), collate={"flatten": True})
    collator = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)
    theirs = collator([{"input_ids": a, "labels": b} for a, b in zip(DOCS, LABELS, strict=True)])
    assert ours.pop("use_cache") is False
    assert_same_batches([ours], [{name: theirs[name] for name in ours}])
    assert len(ours) == len(theirs)


def test_rows_that_were_stored_padded_or_packed_are_understood():
    (padded,) = batches(Arrays(input_ids=[[9, 5, 6, 7]], attention_mask=[[0, 1, 1, 1]]))
    assert padded["labels"].tolist() == [[-100, -100, 6, 7]]
    assert padded["position_ids"].tolist() == [[0, 0, 1, 2]]
    (packed,) = batches(Arrays(input_ids=[[4, 5, 6, 7]], position_ids=[[0, 1, 0, 1]]))
    assert packed["labels"].tolist() == [[-100, 5, -100, 7]]
    assert "attention_mask" not in packed


@pytest.mark.parametrize("flatten", [False, True])
def test_repeats_that_fill_a_batch_have_no_labels(flatten):
    source, how = Arrays(text=DOCS), {"collate": {"flatten": flatten}, "batch_size": 5}
    filled = batches(source, sharding={"tail": "pad"}, **how)
    assert "_valid" not in filled[1]
    assert sum(int((each["labels"] >= 0).sum()) for each in filled) == sum(map(len, DOCS)) - 8


def test_a_row_with_as_many_segments_as_tokens_has_one_field_of_ids():
    (batch,) = batches(Arrays(id=[7, 8], text=[[1], [2]]), pack=2)
    assert sorted(batch["input_ids"][0].tolist()) == [1, 2]


def test_a_dataset_and_worker_processes_give_the_same():
    dataset = [{"input_ids": torch.tensor(each, dtype=torch.int32)} for each in DOCS]
    expected = batches(Arrays(input_ids=DOCS), batch_size=3)
    assert_same_batches(batches(dataset, batch_size=3, workers=1, mode="process"), expected)


@pytest.mark.parametrize(
    ("columns", "collate", "error", "message"),
    [
        ({"text": ["a"]}, {}, ConfigError, "Add the tokenize"),
        ({"a": [[1]], "b": [[2]]}, {}, ConfigError, "collate.field"),
        ({"text": [[1]]}, {"field": "txt"}, ConfigError, 'Did you mean "text"'),
        ({"input_ids": [[1], [0.5]]}, {}, DataError, "Sample 1: .* whole numbers"),
        ({"input_ids": [[1], [2]], "labels": [[1], [2, 3]]}, {}, DataError, "Sample 1: .* as long"),
        ({"input_ids": [[1]], "labels": [1]}, {}, DataError, 'whole numbers in "labels"'),
    ],
)
def test_what_is_no_row_of_ids_is_refused(columns, collate, error, message):
    with pytest.raises(error, match=message):
        batches(Arrays(**columns), collate=collate)
