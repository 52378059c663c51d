import gzip
import json

import pytest
import torch

import pipelines
from pipelines import ConfigError, DataError
from tests.helpers import loader_of, write
from tests.support.loaders import read

RECORDS = [
    {"id": n, "text": f"글 {n}", "meta": {"lang": "ko", "tags": [n, 2]}, "a.b": n / 2}
    for n in range(5)
]


def json_lines(records):
    return "\n".join(json.dumps(record, ensure_ascii=False) for record in records) + "\n"


def test_json_lines_with_nested_keys():
    path = write("a.jsonl.gz", gzip.compress(("\n" + json_lines(RECORDS) + " \n").encode()))
    assert read("jsonl", path) == {key: [each[key] for each in RECORDS] for key in RECORDS[0]}
    assert read("jsonl", ".", columns=["meta.lang", "meta.tags.0", "a.b"]) == {
        "meta.lang": ["ko"] * 5,
        "meta.tags.0": [0, 1, 2, 3, 4],
        "a.b": [0, 0.5, 1, 1.5, 2],
    }
    source = {
        "type": "jsonl",
        "path": path,
        "columns": ["meta.tags"],
        "types": {"meta.tags": "int16"},
    }
    assert next(iter(loader_of(source)))["meta.tags"].dtype == torch.int16


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ('{"n": 1', {}, "not JSON"),
        ("[1]", {}, "holds a JSON list"),
        ("{}", {}, 'has no key "n"'),
        ('{"n": 1, "m": 2}', {}, 'the key "m", which the first line lacks'),
        ('{"n": null}', {}, "null, but a number"),
        ('{"n": "7"}', {}, "but a number"),
        ('{"n": 1.5}', {"types": {"n": "int64"}}, "which is no int64"),
        ('{"n": 300}', {"types": {"n": "uint8"}}, "which is no uint8"),
    ],
)
def test_a_bad_json_line_is_named_or_skipped(line, options, message):
    path = write("a.jsonl", '{"n": 0}\n\n' + line + '\n{"n": 2}')
    with pytest.raises(DataError, match=rf"a\.jsonl, line 3: .*{message}"):
        read("jsonl", path, {"shuffle": True, "batch_size": 1}, **options)
    assert read("jsonl", path, {"on_error": "skip"}, **options) == {"n": [0, 2]}


def test_missing_keys_can_be_filled():
    path = write("a.jsonl", json_lines([{"n": 1}, {"n": None, "m": "x"}, {}]))
    assert read("jsonl", path, fill={"n": -1, "m": ""}) == {"n": [1, -1, -1], "m": ["", "x", ""]}
    with pytest.raises(ConfigError, match=r'source\.columns: there is no key "k"'):
        read("jsonl", path, columns=["k"])


@pytest.mark.parametrize(
    ("good", "bad", "transforms"),
    [
        ([1, 2], None, {"pad": {"fields": "v"}}),
        ("a", None, {"tokenize": {"tokenizer": "bytes"}}),
        ("a", 42, {"tokenize": {"tokenizer": "bytes", "fields": "v"}}),
    ],
)
def test_a_value_that_a_transform_cannot_take_is_named_or_skipped(good, bad, transforms):
    path = write("a.jsonl", json_lines([{"v": good}, {"v": bad}]))
    with pytest.raises(DataError, match=r'line 2: "v" is'):
        read("jsonl", path, None, transforms)
    assert len(read("jsonl", path, {"on_error": "skip"}, transforms)["v"]) == 1


def batches_of(values, **options):
    path = write("a.jsonl", json_lines([{"v": value} for value in values]))

    loader = loader_of({"type": "jsonl", "path": path, **options}, batch_size=1)
    return [batch["v"] for batch in loader]


@pytest.mark.parametrize(
    ("values", "options", "dtype"),
    [
        ([7, 2**63 + 12345, 2**62 + 1], {}, torch.uint64),
        ([[7, 2**63 + 1], [1, 2]], {"types": {"v": "uint64"}}, torch.uint64),
        ([2**53 + 1, 5], {}, torch.int64),
        ([1, 1.5, 2], {}, torch.float64),
    ],
)
def test_numbers_come_exactly_and_in_one_type(values, options, dtype):
    batches = batches_of(values, **options)
    assert [batch.tolist()[0] for batch in batches] == values
    assert {batch.dtype for batch in batches} == {dtype}


@pytest.mark.parametrize("transforms", [None, {"cache": {}}])
@pytest.mark.parametrize("values", [[None, 1, 2.5], ["n/a", 1, 2], [None, [1, 2], []]])
def test_a_field_without_a_number_on_the_first_line_is_a_list_in_every_batch(values, transforms):
    source = {"type": "jsonl", "path": write("a.jsonl", json_lines([{"v": v} for v in values]))}
    batches = [batch["v"] for batch in loader_of(source, transforms, batch_size=1)]
    assert repr(batches) == repr([[value] for value in values])


def test_such_a_field_is_a_tensor_once_its_nulls_are_replaced():
    assert torch.cat(batches_of([None, 1], fill={"v": 0})).tolist() == [0, 1]
    config = {"source": {"type": "jsonl", "path": "a.jsonl"}, "loader": {"workers": 0}}
    (batch,) = pipelines.build(config, transforms=[lambda sample: {"v": sample["v"] or 0}])
    assert batch["v"].tolist() == [0, 1]


@pytest.mark.parametrize("depth", [201, 600, 100_000])
def test_a_line_that_is_nested_too_deeply_is_a_bad_sample(depth):
    lines = ['{"a":' * levels + "1" + "}" * levels for levels in (2, depth, 200)]
    source = {"type": "jsonl", "path": write("a.jsonl", "\n".join(lines))}
    with pytest.raises(DataError, match="line 2: it is nested more than 200 levels"):
        list(loader_of(source))
    (batch,) = loader_of(source, on_error="skip", workers=1, mode="process")
    assert len(batch["a"]) == 2


def test_types_follow_renamed_fields_and_transforms_get_the_numbers_as_written():
    records = [{"label": None, "n": 3}, {"label": 1, "n": 2.5}]
    source = {"type": "jsonl", "path": write("a.jsonl", json_lines(records))}
    swapped = {"select": {"fields": {"label": "n", "n": "label"}}}
    first, second = loader_of(source, swapped, batch_size=1)
    assert (first["label"].dtype, second["n"]) == (torch.float64, [1])
    config = {"source": source, "loader": {"workers": 0}}
    (batch,) = pipelines.build(config, transforms=[lambda sample: {"n": str(sample["n"])}])
    assert batch["n"] == ["3", "2.5"]


@pytest.mark.parametrize(
    "value",
    [
        "NaN", "-Infinity", "1e999", "-0", "-0.0", "1E2", "0.1", "5e-324", "1.7976931348623157e308",
        "0.30000000000000004441", "9007199254740993", "18446744073709551616",
        "-9223372036854775809",
        "123456789012345678901234567890", '"\\ud800"', '"\\udc00\\ud800"', '"\\ud83d\\ude00"',
        '"a\\u0000b"', '"raw\ttab"', '"\u2028\x7f"', '{"k": 1, "k": 2}', "[[], {}, null, true]",
    ],
)  # fmt: skip
def test_a_batch_of_lines_has_exactly_the_values_of_pythons_json(value):
    line = f'{{"v": [{value}], "v2": 1, "v2": "last"}} '
    source = loader_of({"type": "jsonl", "path": write("a.jsonl", f"{line}\n" * 3)}).source
    expected = {name: [each] * 3 for name, each in json.loads(line, strict=False).items()}
    assert ascii(source.read([0, 1, 2])) == ascii(expected)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"n": 1,}', "this is not JSON"),
        (b'{"n": 1} {"n": 2}', "this is not JSON"),
        (b"[1]", "it holds a JSON list"),
        (b'{"n": "1"}', '"n" is "1", but a number'),
        (b'{"n": null}', '"n" is null, but a number'),
        (b"{}", 'it has no key "n"'),
        (b'{"n": 1, "m": 2}', 'it has the key "m"'),
        (b'{"n": 1, "m": "\xff"}', "this is not UTF-8"),
        (b'{"n": ' + b"[" * 300 + b"]" * 300 + b"}", "it is nested more than 200"),
    ],
    ids=range(9),
)
def test_a_bad_line_among_good_ones_is_named(line, cause):
    path = write("a.jsonl", b'{"n": 0}\n' * 150 + line + b'\n{"n": 0}\n' * 2)
    with pytest.raises(DataError, match=f"a.jsonl, line 151: {cause}"):
        list(loader_of({"type": "jsonl", "path": path, "encoding": "utf-8"}, batch_size=64))


def test_a_filling_is_no_two_samples_at_once():
    def append(sample):
        sample["tags"].append("seen")
        return sample

    config = {"source": {"type": "jsonl", "path": write("a.jsonl", "{}\n" * 3)}}
    config["source"]["fill"], config["loader"] = {"tags": ["none"]}, {"workers": 0}
    assert (
        next(iter(pipelines.build(config, transforms=[append])))["tags"] == [["none", "seen"]] * 3
    )
