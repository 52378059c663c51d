import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pipelines
from pipelines import ConfigError
from tests.helpers import column, loader_of, write


@pytest.fixture
def sources():
    write("a.csv", "content,n,other\nc,,x\n")
    write("a.jsonl", '{"body": {"en": "j"}, "n": null, "other": 0}\n')
    pq.write_table(pa.table({"n": pa.array([None], pa.int64()), "code": ["p"]}), "a.parquet")
    return {
        kind: {"type": kind, "path": f"a.{kind}", "columns": {old: "text", "n": "count"}}
        | {"fill": {"n": 7}}
        | ({} if kind == "parquet" else {"types": {"n": "int64"}})
        for kind, old in (("csv", "content"), ("jsonl", "body.en"), ("parquet", "code"))
    }


def test_renamed_columns_make_sources_alike_for_a_mix(sources):
    (batch,) = loader_of({"type": "mix", "sources": sources})
    assert sorted(batch["text"]) == ["c", "j", "p"]
    assert batch["count"].tolist() == [7] * 3
    assert not batch.keys() & {"n", "other", "content"}


def test_new_names_in_other_options_and_repeated_names_are_refused(sources):
    for source in sources.values():
        with pytest.raises(ConfigError, match='write "n" there'):
            loader_of({**source, "fill": {"count": 7}})
        with pytest.raises(ConfigError, match='two columns the name "n"'):
            loader_of({**source, "columns": {"n": None, "other": "n"}})


def test_a_pattern_keeps_the_other_columns_of_a_table(sources):
    source = {"type": "csv", "path": "a.csv", "columns": {"content": "text", "*": None}}
    assert list(loader_of(source)) == [{"text": ["c"], "n": [""], "other": ["x"]}]
    loader = pipelines.load("source=csv", "source.path=a.csv", "source.columns={content:text}")
    assert column(loader, "text") == ["c"]
