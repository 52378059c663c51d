import json

import numpy as np
import pytest
import torch

import pipelines
from pipelines import ConfigError, DataError
from tests.helpers import Arrays, column, loader_of, noise, write
from tests.support.corpus import lines, synthetic


def test_a_mix_of_formats_with_splits():
    write("a.tsv", "text\tn\n" + "".join(f"a{n}\t{n}\n" for n in range(40)))
    write("b.jsonl", "".join(json.dumps({"n": n, "text": f"b{n}"}) + "\n" for n in range(10)))
    table = {"type": "tsv", "path": "a.tsv", "types": {"n": "int16"}}
    sources = {"a": table, "b": {"type": "jsonl", "path": "b.jsonl"}}

    def texts(split, source):
        config = {
            "source": source,
            "split": split,
            "subset": {"splits": {"train": 0.8, "val": 0.2}},
        }
        return sorted(column(list(pipelines.build(config)), "text"))

    train, val = (texts(split, {"type": "mix", "sources": sources}) for split in ("train", "val"))
    assert (len(val), len(set(train + val))) == (10, 50)
    assert val[:8] == texts("val", table)


def test_a_bad_sample_in_a_mix_is_placed_in_its_own_file():
    sources = {
        name: {"type": "text", "path": write(f"{name}.txt", text)}
        for name, text in (("a", "a\nb"), ("b", b"c\n\xff"))
    }
    with pytest.raises(DataError, match=r"b\.txt, line 2"):
        list(loader_of({"type": "mix", "sources": sources}))


def test_what_does_not_mix_is_a_config_error():
    numbers = {"type": "synthetic"}
    for name in ("a/cat", "a/dog", "b/dog", "b/eel"):
        write(f"{name}/1.png", noise(2, 2))
    pictures = {name: {"type": "images", "path": name} for name in "ab"}
    for options, message in [
        (
            {"sources": {"a": numbers, "b": lines("x")[0]}},
            '"b" has the fields text, but "a" has value',
        ),
        ({"sources": {"a": numbers, "b": Arrays(value=["x"])}}, '"value" is text in "b"'),
        ({"sources": pictures}, "different classes"),
        ({"sources": {"a": {**numbers, "sise": 1}}}, r"source\.sources\.a\.sise is not"),
        ({"sources": synthetic(1, 1), "weights": {"a": 1}}, "lacks b"),
        ({"sources": synthetic(1), "weights": {"a": 1, "z": 1}}, 'no source "z"'),
        ({"sources": synthetic(1), "weights": {"a": 1}, "temperature": 2}, "both set"),
    ]:
        with pytest.raises(ConfigError, match=message):
            loader_of({"type": "mix", **options})


def test_objects_in_a_mix_are_taken_as_they_are():
    for sources, expected in (
        ({"a": [("x", "y")], "b": [("u", "v")]}, (["x", "u"], ["y", "v"])),
        ({"a": {"t": ["x"]}, "b": {"t": ["u"]}}, {"t": ["x", "u"]}),
    ):
        assert list(loader_of({"type": "mix", "sources": sources})) == [expected]


def mix_of(*columns):
    sources = {f"s{at}": Arrays(x=values) for at, values in enumerate(columns)}
    return loader_of({"type": "mix", "sources": sources}, batch_size=1)


@pytest.mark.parametrize(
    ("columns", "dtype"),
    [(([1], [2**63 + 1]), torch.uint64), (([1], [np.float32(0.5)]), torch.float64)],
)
def test_a_field_has_one_type_whichever_source_a_batch_is_from(columns, dtype):
    batches = list(mix_of(*columns))
    assert {batch["x"].dtype for batch in batches} == {dtype}
    assert sorted(column(batches, "x")) == sorted(each[0] for each in columns)


def test_a_number_that_the_common_type_would_round_is_refused_or_kept(capsys):
    with pytest.raises(DataError, match='Sample 0 of s0: "x" holds 9007199254740993'):
        list(mix_of([np.int64(2**53 + 1)], [0.5]))
    assert sorted(column(mix_of([2**53 + 1], [0.5]), "x")) == [0.5, 2**53 + 1]
    assert "in an earlier one" in capsys.readouterr().err


def test_an_empty_first_list_decides_no_type():
    sources = {"a": Arrays(x=[[], [1]]), "b": Arrays(x=[[2, 3]])}
    (batch,) = loader_of({"type": "mix", "sources": sources}, {"pad": {}})
    assert batch["x"].dtype == torch.int64


def test_transforms_get_pythons_values_as_they_were_read():
    sources = {"a": Arrays(x=[[1, 2]]), "b": Arrays(x=[[0.5]])}
    config = {"source": {"type": "mix", "sources": sources}, "loader": {"workers": 0}}
    (batch,) = pipelines.build(config, transforms=[lambda sample: {"x": repr(sample["x"])}])
    assert sorted(batch["x"]) == ["[0.5]", "[1, 2]"]
