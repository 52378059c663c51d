import pickle

import numpy as np
import pytest

from pipelines.assembly.pipeline import assemble
from pipelines.batch.read_parts import ReadPart, draws_in, read_with
from pipelines.core.columns import digest
from pipelines.core.errors import SampleError
from pipelines.core.steps import Step
from tests.helpers import noise, write
from tests.support.every_format import FORMATS, write_every_format


def described(batch):
    return {
        name: (type(each), getattr(each, "dtype", None), digest(each))
        for name, each in batch.items()
    }


@pytest.mark.parametrize("kind", [*FORMATS, "ragged"])
def test_a_batch_of_parts_is_the_batch_that_one_read_gives(kind):
    write_every_format()
    source = {"type": kind, "path": FORMATS.get(kind)}
    if kind == "ragged":
        rows = (
            f'{{"ids": {[n] * (1 + n % 3)}, "x": {n / 2 if n % 2 else n}}}\n' for n in range(20)
        )
        source = {"type": "jsonl", "path": write("ragged.jsonl", "".join(rows))}
    padding = {"pad": {}} if kind == "ragged" else None
    job, rng = assemble({"source": source, "transforms": padding}).job, np.random.default_rng(0)
    for _ in range(20):
        step = Step(0, rng.integers(0, 20, rng.integers(1, 9)))
        job.parts = ()
        expected = described(job.run(step))
        owners = [np.flatnonzero(step.indices % 4 == owner) for owner in range(3)]
        parts = [job.read_part(step.part(at)) for at in owners if len(at)]
        job.parts = pickle.loads(pickle.dumps(parts))
        assert described(job.run(step)) == expected


def test_only_what_no_part_has_is_read_and_its_fault_keeps_its_position():
    part, asked = (
        ReadPart(draws_in(Step(0, np.array([7, 3]))), {"rows": [np.array([7]), np.array([3, 3])]}),
        [],
    )

    def read(step):
        asked.extend(step.indices.tolist())
        if 9 in asked:
            raise SampleError(0, "bad")
        return {"rows": step.indices[:, None]}

    rows = read_with([part], read, Step(0, np.array([3, 5, 7])))["rows"]
    assert ([row.tolist() for row in rows], asked) == ([[3, 3], [5], [7]], [5])
    rows[0][:] = 0
    assert part.columns["rows"][1].tolist() == [3, 3]
    with pytest.raises(SampleError) as raised:
        read_with([part], read, Step(0, np.array([3, 7, 9])))
    assert raised.value.position == 2


def test_parts_with_other_fields_leave_the_answer_to_the_source():
    parts = [ReadPart(draws_in(Step(0, np.array([n]))), {name: [n]}) for n, name in enumerate("ab")]
    assert read_with(parts, lambda step: {"own": [1, 2]}, Step(0, np.arange(2))) == {"own": [1, 2]}


def test_a_sample_that_comes_twice_keeps_the_draws_of_each_turn():
    path = write("a.npy", np.stack([noise(16, 16, seed) for seed in range(2)]))
    own = {"type": "npy", "path": path, "transforms": {"random_crop": {"size": 4}}}
    job = assemble({"source": {"type": "mix", "sources": {"a": own}}}).job
    step = Step(0, np.array([1, 1, 1]), repeats=np.array([0, 0, 1]), laps=np.array([0, 1, 1]))
    expected, _ = job.run(step).values()
    assert len({crop.tobytes() for crop in expected}) == 3
    job.parts = [job.read_part(step)]
    np.testing.assert_array_equal(next(iter(job.run(step).values())), expected)
