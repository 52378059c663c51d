from dataclasses import dataclass

import pytest
import torch

import pipelines
from pipelines import ConfigError
from pipelines.batch.delivery import pinnable
from tests.helpers import numbers, values


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize("option", [{"pin_memory": True}, {"device": "cuda"}])
def test_without_a_gpu_batches_stay_on_the_cpu_with_one_notice(option, capsys):
    loader = numbers(4, **option)
    assert values(loader) == values(loader) == [[0, 1, 2, 3]]
    assert capsys.readouterr().err.count(f"loader.{next(iter(option))}") == 1


def test_batches_move_to_the_device_also_inside_a_custom_collates_structure():
    config = {"source": {"type": "synthetic"}, "loader": {"device": "meta", "workers": 0}}
    assert next(iter(pipelines.build(config)))["value"].is_meta
    batch = next(iter(pipelines.build(config, collate=lambda _: ({"x": torch.ones(1)}, ["text"]))))
    assert (batch[0]["x"].is_meta, batch[1]) == (True, ["text"])
    with pytest.raises(ConfigError, match=r"loader\.device"):
        numbers(4, device="gpu")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_batches_copied_on_a_side_stream_arrive_intact():
    assert next(iter(numbers(4, pin_memory=True)))["value"].is_pinned()
    total, busy = 0, torch.ones(4096, 4096, device="cuda")
    for batch in numbers(10**7, batch_size=10**5, device="cuda"):
        busy @ busy
        total += batch["value"].sum()
    assert total.item() == 10**7 * (10**7 - 1) // 2


def on_meta(collate):
    config = {"loader": {"device": "meta", "workers": 0}}
    return next(iter(pipelines.build(config, source=[torch.ones(2)] * 2, collate=collate)))


@dataclass(frozen=True)
class Record:
    x: torch.Tensor


class Movable:
    def to(self, device):
        return f"on {device}"


def test_objects_move_by_their_own_method_and_dataclasses_by_their_fields():
    packed = on_meta(torch.nn.utils.rnn.pack_sequence)
    assert packed.data.is_meta
    assert packed.batch_sizes.tolist() == [2, 2]
    assert on_meta(lambda _: [Movable()]) == ["on meta"]
    assert on_meta(lambda samples: Record(torch.stack(samples))).x.is_meta


def test_a_tokenizers_batch_keeps_its_word_ids():
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import BatchEncoding

    tokenizer = Tokenizer(models.WordLevel({"a": 0, "b": 1}, "a"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    encoded = BatchEncoding({"ids": torch.ones(1, 2)}, encoding=tokenizer.encode_batch(["a b"]))
    batch = on_meta(lambda _: encoded)
    assert (batch["ids"].is_meta, batch.word_ids(0)) == (True, [0, 1])
    assert not encoded["ids"].is_meta


def test_an_expanded_tensor_gets_strides_that_can_be_copied_into():
    expanded = torch.arange(4).expand(2, 4)
    ready = pinnable(expanded)
    pinned_alike = torch.empty_strided(ready.shape, ready.stride(), dtype=ready.dtype).copy_(ready)
    assert torch.equal(pinned_alike, expanded)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("option", [{"pin_memory": True}, {"device": "cuda"}])
def test_expanded_tensors_and_those_on_the_device_arrive_in_every_pass(option):
    def collate(_):
        return torch.arange(4).expand(2, 4), torch.ones(1, device="cuda")

    loader = pipelines.build({"loader": {"workers": 0, **option}}, source=[0], collate=collate)
    reserved = []
    for _ in range(4):
        ((expanded, moved),) = loader
        assert (expanded.tolist(), moved.item()) == ([[0, 1, 2, 3]] * 2, 1)
        reserved.append(torch.cuda.memory_reserved())
    assert len(set(reserved)) == 1
