import pytest
import torch

import pipelines
from pipelines import ConfigError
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
