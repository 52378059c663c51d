import json

import pytest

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
