import numpy as np
import pytest

from tests.helpers import loader_of, write


@pytest.mark.parametrize(("mode", "workers"), [("auto", 0), ("thread", 2), ("process", 2)])
def test_memory_is_used_again_but_never_while_any_view_of_it_lives(mode, workers):
    rows = np.arange(60, dtype=np.int32)[:, None].repeat(2**18, axis=1)
    source = {"type": "npy", "path": write("a.npy", rows)}
    kept = {}
    with loader_of(source, batch_size=1, workers=workers, mode=mode) as loader:
        for number, batch in enumerate(loader):
            assert batch["data"].unique().tolist() == [number]
            if number % 7 == 0:
                kept[number] = batch["data"][0, 5:9].numpy()[1:]
    assert {number: view.tolist() for number, view in kept.items()} == {n: [n] * 3 for n in kept}
