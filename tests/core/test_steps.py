import pickle

import numpy as np
import pytest

from pipelines.core.steps import PackedStep, Pieces, Step, StreamedStep

INDICES, REPEATS = np.array([7, 3, 9]), np.array([0, 0, 1])
PIECES = Pieces(*np.array([[2, 2, 5], [0, 8, 0], [4, 10, 8], [4, 10, 20]]))
PLAIN = Step(1, INDICES, REPEATS)
PACKED = PackedStep(1, INDICES, REPEATS, pieces=PIECES)
STREAMED = StreamedStep(1, INDICES, REPEATS, by_index={0: "spare", 3: "b", 7: "a", 9: "c"})


@pytest.mark.parametrize("step", [PLAIN, PACKED, STREAMED])
def test_a_part_keeps_its_kind_and_the_keys_of_its_samples(step):
    part = pickle.loads(pickle.dumps(step.part([2, 0])))
    assert type(part) is type(step)
    assert part.keys(5, "any").tolist() == PLAIN.keys(5, "any")[[2, 0]].tolist()


def test_packed_samples_share_rows_and_count_with_their_last_piece():
    assert (PLAIN.rows().tolist(), PACKED.rows().tolist()) == ([0, 1, 2], [0, 0, 1])
    assert PACKED.completed().indices.tolist() == [7, 3]


def test_a_streamed_step_stands_in_with_the_samples_that_it_carries():
    assert STREAMED.part([1]).samples() == ["b"]
    stand_in = next(STREAMED.stand_ins(()))
    assert (stand_in.samples(), stand_in.repeats.tolist()) == (["spare"], [1])
