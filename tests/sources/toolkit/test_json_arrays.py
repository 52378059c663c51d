import gzip
import json

import pytest

from pipelines import DataError
from pipelines.sources.toolkit.json_arrays import json_blocks
from tests.helpers import column, loader_of, write
from tests.support.streams import piped

TEXTS = ['a "], {', "ends in \\", '\\"[\\\\', "한,|}", ""]
RECORDS = [{"text": text, "more": [{"data": [n, n]}]} for n, text in enumerate(TEXTS)]
FLAT = json.dumps(RECORDS, ensure_ascii=False)


def texts(content, name="a.json", loader=None, **options):
    source = {"type": "jsonl", "path": write(name, content), **options}
    return column(loader_of(source, **(loader or {})), "text")


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (f"\ufeff \n{json.dumps(RECORDS, indent=1)}\n", None),
        (FLAT, None),
        (
            json.dumps(
                {"a": [1, 2], 'x"data': [3], "b": {"data": [4]}, "data": RECORDS, "z": [5, 6]}
            ),
            "data",
        ),
    ],
)
def test_elements_are_found_wherever_the_chunks_end(text, key):
    data = text.encode()
    for size in (1, 2, 3, 7, 64, len(data)):
        chunks = [data[at : at + size] for at in range(0, len(data), size)]
        found = [
            json.loads(data[block.offset + start : block.offset + stop])
            for block in json_blocks(chunks, "a.json", key)
            for start, stop, _ in zip(*block.lines, strict=True)
        ]
        assert found == RECORDS


def test_arrays_and_lines_are_read_together_in_any_order():
    write("d/1.json.gz", gzip.compress(json.dumps(RECORDS[:2], indent=2).encode("utf-16")))
    write("d/2.json", " [ ]\n")
    write("d/3.jsonl", json.dumps(RECORDS[2]))
    write("d/4.json", "[\r\n" + "".join(f"{json.dumps(each)},\r\n" for each in RECORDS[3:]) + "]")
    batches = list(loader_of({"type": "jsonl", "path": "d"}, shuffle=True, with_index=True))
    assert column(batches, "text") == [TEXTS[at] for at in column(batches, "_index")]
    assert sorted(column(batches, "_index")) == list(range(5))


def test_an_array_comes_through_a_pipe():
    assert column(piped("jsonl", FLAT, 7), "text") == TEXTS
    assert column(piped("jsonl", f'{{"data": {FLAT}}}', 7, records="data"), "text") == TEXTS


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (FLAT[:-9], {}, r"a\.json ends after 4 whole records"),
        (FLAT + FLAT, {}, "more text follows"),
        ('[{"text": "a"},\n{"text":\nb}]', {}, r"a\.json, record 1: this is not JSON"),
        ("[1]\n[2]\n", {}, "line 1: it holds a JSON list"),
        (json.dumps({"v": 1, "rows": RECORDS}, indent=1), {}, "source.records=rows"),
        (json.dumps({"rows": RECORDS}), {"records": "data"}, "one that has: rows"),
        (FLAT, {"records": "data"}, "no JSON object"),
    ],
)
def test_what_is_no_array_of_records_is_named(content, options, message):
    with pytest.raises(DataError, match=message):
        texts(content, **options)


def test_a_first_line_that_is_an_array_is_only_a_bad_line():
    content = "[INFO] started\n" + '{"text": "a"}\n' * 200
    assert len(texts(content, loader={"on_error": "skip"})) == 200


def test_one_object_on_one_line_raises_a_doubt(capsys):
    content = json.dumps({"text": "all", "data": RECORDS})
    assert texts(content) == ["all"]
    assert "source.records=data" in capsys.readouterr().err
    assert texts(content, records="data") == TEXTS
    assert texts(content, columns=["text", "data"]) == ["all"]
    assert not capsys.readouterr().err
