import json


def test_it_prints_only_json(act):
    assert "source.parquet" in json.loads(act("schema"))["definitions"]
    assert not act.err


def test_a_file_name_is_refused_with_the_way_to_save_it(act):
    act("schema", "schema.json", code=2)
    assert "> schema.json" in act.err
