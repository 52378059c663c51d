import numpy as np
import pytest

import pipelines
from pipelines import ConfigError, DataError
from tests.helpers import Arrays, column, loader_of, values, write
from tests.support.corpus import lines, sequences
from tests.support.decoding import decoded, manifest

SECONDS = np.random.default_rng(0).uniform(0.05, 3, 200).round(2).tolist()
BUDGET = {"max_tokens": 7.5, "length_of": "seconds", "with_index": True}


def table(cells, delimiter="\t"):
    rows = "".join(f"a{delimiter}{cell}\n" for cell in cells)
    path = write("a.tsv", f"name{delimiter}seconds\n{rows}")
    return {"type": "tsv", "path": path, "delimiter": delimiter}


@pytest.mark.parametrize("kind", ["text", "numbers"])
def test_the_budget_is_in_the_unit_of_the_field(kind):
    source = table(SECONDS) if kind == "text" else Arrays(seconds=SECONDS)
    batches = values(loader_of(source, shuffle=True, **BUDGET), "_index")
    costs = [len(batch) * max(SECONDS[at] for at in batch) for batch in batches]
    assert sorted(np.concatenate(batches)) == list(range(200))
    assert max(costs) <= 7.5 + 1e-9
    assert np.mean(costs) > 6


@pytest.mark.parametrize(
    ("length", "budget", "rows"),
    [(0.1, 0.3, 3), (1 / 3, 1 / 3, 1), (2, 7.5, 3), (3e12, 1e13, 3), (1e-9, 3e-9, 3), (0, 0.5, 1)],
)
def test_a_batch_is_filled_exactly(length, budget, rows):
    loader = loader_of(Arrays(n=[length] * 6), max_tokens=budget, length_of="n")
    assert {len(batch["n"]) for batch in loader} == {rows}


def test_stored_lengths_give_the_batches_of_measured_ones():
    lengths = [1 + number * 7 % 19 for number in range(60)]
    source = sequences(lengths)
    source.columns["n"] = lengths
    stored, measured = (
        values(loader_of(source, {"pad": {}}, max_tokens=40, length_of=name), "ids")
        for name in ("n", "ids")
    )
    assert stored == measured


def test_no_file_is_opened_and_the_column_is_cached(cache, capsys):
    source = manifest("a.jsonl", [{"text": "absent.txt", "seconds": each} for each in SECONDS])
    for is_new in (True, False):
        assert len(decoded(source, {"text": {}}, progress="auto", **BUDGET)) > 30
        assert ("Finding lengths" in capsys.readouterr().err) == is_new


def test_the_field_may_be_dropped_or_made_by_a_later_step():
    source = manifest("a.jsonl", [{"a": 1, "seconds": 2.5, "meta": {"n": 3.5}}] * 6)
    assert len(loader_of(source, {"select": {"fields": "a"}}, **BUDGET)) == 2
    assert len(decoded(source, {"seconds": {"type": "value", "from": "meta.n"}}, **BUDGET)) == 3
    assert len(loader_of(source, {"select": {"fields": {"a": "n"}}}, max_tokens=6, length_of="n"))


def test_digits_that_become_a_sequence_and_other_text_are_still_measured():
    assert len(loader_of(*lines("1984\n" * 8), max_tokens=8, length_of="text")) == 4
    assert len(loader_of(lines("1984\nabcd\nefgh\nijkl\n")[0], max_tokens=8, length_of="text")) == 2
    config = {"loader": {"workers": 0, "max_tokens": 8, "length_of": "n"}}
    repeat = [lambda sample: {"n": np.full(4, sample["n"])}]
    assert len(pipelines.build(config, source=Arrays(n=[99] * 8), transforms=repeat)) == 4


@pytest.mark.parametrize("cell", ["", "long", "-1", "nan", "9"])
def test_a_cell_that_is_no_length_is_named_or_skipped(cell):
    source = table([1, 2, cell, 1.5])
    with pytest.raises(DataError, match=r'line 4: "seconds" is .*\n.*subset.where'):
        loader_of(source, **BUDGET)
    assert sorted(column(loader_of(source, on_error="skip", **BUDGET), "_index")) == [0, 1, 3]


def test_what_cannot_be_meant_is_refused():
    with pytest.raises(DataError, match=r"source\.types\.seconds=float"):
        loader_of(table(["1,5", "2,5"], ";"), **BUDGET)
    with pytest.raises(ConfigError, match="holds single values"):
        loader_of(sequences([2, 3]), max_tokens=9, length_of=["label", "ids"])
    with pytest.raises(ConfigError, match="single values"):
        loader_of(sequences([2, 3]), pack=9, length_of="label")
    with pytest.raises(ConfigError, match="max_tokens, which is not set"):
        loader_of(sequences([2, 3]), max_rows=2)


def test_max_rows_caps_batches_and_belongs_to_the_state():
    source = Arrays(seconds=SECONDS)
    loader = loader_of(source, max_rows=5, **BUDGET)
    batches = values(loader, "_index")
    assert max(map(len, batches)) == 5
    assert sorted(np.concatenate(batches)) == list(range(200))
    with pytest.raises(ConfigError, match="max_rows=5"):
        loader_of(source, max_rows=6, **BUDGET).load_state_dict(loader.state_dict())


class Recording:
    made = 0

    def __init__(self, size):
        self.shape = (size,)

    def realise(self):
        Recording.made += 1
        if self.shape == (3,):
            raise ValueError("damaged")
        return np.ones(self.shape)


class Recorder:
    takes_values = True

    def __call__(self, value):
        return Recording(value)


def test_a_deferred_value_is_measured_by_its_shape_and_skipped_in_its_batch():
    Recording.made, entry = 0, {"_target_": f"{__name__}.Recorder", "from": "n"}
    options = {"max_tokens": 8, "length_of": "sound", "on_error": "skip"}
    loader = decoded(Arrays(n=[4, 4, 3, 2, 8]), {"sound": entry}, {"pad": {}}, **options)
    assert (len(loader), Recording.made) == (3, 0)
    assert sorted(column(loader, "n")) == [2, 4, 4, 8]


def test_digits_beside_other_text_are_measured_as_text():
    source = {"type": "csv", "path": write("sums.csv", "q,a\n1+1,2\n70*70,4900\n")}
    (batch,) = decoded(source, None, max_tokens=10, length_of=["q", "a"])
    assert sorted(batch["a"]) == ["2", "4900"]
