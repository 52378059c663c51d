import json
import pickle
from functools import partial

import pytest

import pipelines
from pipelines import ConfigError, DataError
from pipelines.cli.actions.run import RunAction
from pipelines.config.overrides import spell_value
from pipelines.core.deferred_image import DeferredImage
from tests.helpers import column, noise, write
from tests.support.decoding import decoded, manifest
from tests.support.detection import scenes
from tests.support.streams import counting

TOKENIZE = {"tokenize": {"tokenizer": "bytes", "fields": "text"}, "pad": {"length": 9}}


def kept(source, where, decode=None, transforms=None, **options):
    loader = decoded(
        source, decode, transforms, subset={"where": where}, with_index=True, **options
    )
    return column(loader, "_index")


def ages(*cells):
    return {"type": "tsv", "path": write("a.tsv", "".join(f"a\t{c}\n" for c in ["age", *cells]))}


def has_label(sample, label):
    return sample["label"] == label


def test_the_pass_is_cached_until_the_data_or_the_condition_changes(cache, capsys):
    def outcome(source, where):
        rows = kept(source, where, progress="auto")
        return rows, "Finding what subset.where keeps" in capsys.readouterr().err

    source = ages(9, 31, 100)
    assert [outcome(source, each) for each in ("age > 30", "age>30", "age > 31")] == [
        ([1, 2], True),
        ([1, 2], False),
        ([2], True),
    ]
    assert outcome(ages(90, 1, 2, 3), "age > 30") == ([0], True)


def test_a_length_is_taken_after_tokenize_and_before_pad():
    source = manifest("a.jsonl", [{"text": text} for text in ("abc", "अब", None, "a")])
    assert kept(source, "len(text) > 2") == [0]
    assert kept(source, "len(text) > 2", transforms=TOKENIZE) == [0, 1]
    renamed = TOKENIZE | {"select": {"fields": {"text": "ids"}, "before": "pad"}}
    for field in ("text", "ids"):
        assert kept(source, f"text != null and len({field}) > 3", transforms=renamed) == [1]


def test_only_what_is_asked_about_is_decoded(monkeypatch):
    rows = [{"image": f"{n}.png", "file": f"{n}.txt", "label": n % 2} for n in range(4)]
    for number in (1, 3):  # the other files are missing
        write(f"{number}.png", noise(4 + number, 8))
        write(f"{number}.txt", "x" * number)
    decode = {"image": {}, "caption": {"type": "text", "from": "file"}}
    monkeypatch.setattr(DeferredImage, "realise", lambda image: 1 / 0)

    def count(where, transforms=None):
        return len(
            decoded(manifest("a.jsonl", rows), decode, transforms, "train", where, batch_size=1)
        )

    assert count({"where": "image == '2.png'"}) == 1
    assert count({"where": "label == 1 and caption == 'xxx'"}) == 1
    assert count({"where": "label == 1 and len(caption) > 0"}, {"to_tensor": {}}) == 2
    assert count({"where": {"_target_": f"{__name__}.has_label", "label": 0}}) == 2
    assert count({"where": "label == 1 and len(image) > 5"}) == 1


def test_parts_are_those_of_a_record_of_the_source_or_of_a_decoded_file():
    rows = [{"meta": write(f"{n}.json", f'{{"n": {n}}}'), "pair": [n, 5]} for n in range(3)]
    decode = {"meta": {"type": "json"}, "pair": {"type": "value", "from": "pair.1"}}
    assert kept(manifest("a.jsonl", rows), "meta.n > 0 and pair[0] < 2", decode) == [1]


def test_known_labels_need_no_pass(capsys):
    write("pets/cat/1.png", b"damaged")
    write("pets/dog/1.png", noise(4, 4))
    assert kept({"type": "images", "path": "pets"}, "label == 'dog'", progress="auto") == [1]
    assert "Finding" not in capsys.readouterr().err


def test_a_bad_sample_is_named_or_left_out(cache, capsys):
    source = ages(40, "old", 50, 9)
    with pytest.raises(DataError, match=r'a\.tsv, line 3: subset\.where: "age" is "old"'):
        kept(source, "age > 30")
    for _ in range(2):
        assert kept(source, "age > 30", on_error="skip") == [0, 2]
        assert "Skipped: " in capsys.readouterr().err
    assert kept(source, "age != 'old' and age > 30") == [0, 2]


def test_a_state_goes_by_the_samples_that_are_kept():
    def loader(where):
        return decoded(ages(1, 2, 3, 4), None, subset={"where": where}, batch_size=1)

    first = loader("age > 2")
    next(iter(first))
    (same := loader("age >= 3")).load_state_dict(first.state_dict())
    assert column(same, "age") == ["4"]
    with pytest.raises(ConfigError, match="kept="):
        loader("age < 3").load_state_dict(first.state_dict())


def test_a_stream_is_filtered_as_it_comes():
    def loader(where, source=partial(counting, 10**9), **options):  # noqa: B008
        subset = {"where": where, "limit": 90}
        return decoded(source, None, subset=subset, batch_size=8, **options)

    first = loader("value % 3 == 0")
    assert column(pickle.loads(pickle.dumps(first)), "value") == list(range(0, 270, 3))
    with pytest.raises(ConfigError, match="where="):
        loader("value % 3 == 1").load_state_dict(first.state_dict())
    with pytest.raises(DataError, match="keeps none"):
        list(loader("value < 0", partial(counting, 9)))

    def texts():
        return ({"n": text} for text in ("5", "x", "1", "7"))

    with pytest.raises(DataError, match=r'Sample 1: .*"x"'):
        list(loader("n > 2", texts))
    assert column(loader("n > 2", texts, on_error="skip"), "n") == ["5", "7"]


def test_each_source_of_a_mix_is_filtered():
    sources = {name: {"type": "synthetic", "size": size} for name, size in [("a", 3), ("b", 9)]}
    mix = {"type": "mix", "sources": sources}
    assert sorted(kept(mix, "value in [2, 7]")) == [2, 2, 7]
    assert kept(mix | {"temperature": 2}, "value > 6") == [7, 8]
    with pytest.raises(ConfigError, match=r"no sample of source\.sources\.a"):
        kept(mix | {"weights": {"a": 1, "b": 1}}, "value > 6")


def test_the_split_and_quotes_reach_the_expression_from_the_command_line():
    manifest("a.jsonl", [{"part": part, "a b": 1} for part in ("train", "val", "it's")])
    given = "source=jsonl", "source.path=a.jsonl", "loader.workers=0", "split=val"
    for where, parts in [
        ("part == '${split}'", ["val"]),
        ("'tr' in part or part == 'val'", ["train", "val"]),
        ('`a b` in (1, 2) and part in ["it\'s"]', ["it's"]),
    ]:
        assert column(pipelines.load(*given, f"subset.where={where}"), "part") == parts
    assert spell_value("subset.where", "a in (1,2),a > 2", True) == "'a in (1,2)','a > 2'"


def test_the_summary_says_how_many_are_kept(capsys):
    config = {"source": ages(9, 31, 100), "subset": {"where": "age > 30"}, "loader": {"workers": 0}}
    RunAction()(config, None)
    assert "keeps 2 of 3 samples" in capsys.readouterr().out
    RunAction(json=True)(config, None)
    assert json.loads(capsys.readouterr().out)["subset"] == {"kept": 2, "of": 3}


def test_a_random_crop_has_no_say_in_what_is_kept(tmp_path):
    crop = {"random_crop": {"size": 2}, "to_tensor": {}}
    loader = scenes(tmp_path, crop, (1, 0, 1, 3), subset={"where": "len(boxes) > 0"})
    assert loader.num_samples == 3


def test_balance_does_not_look_at_what_the_filter_drops():
    source = manifest("a.jsonl", [{"kind": kind} for kind in ("a", None, "a", "a", "b")])
    loader = decoded(source, None, subset={"where": "kind != null"}, balance="kind")
    assert sorted(column(loader, "kind")) == ["a", "a", "b", "b"]


def test_an_empty_cell_is_no_group():
    source = {"type": "csv", "path": write("a.csv", "who,n\na,1\n,2\nb,3\n")}
    subset = {"splits": {"train": 0.5, "val": 0.5}, "group": "who"}
    with pytest.raises(DataError, match=r'line 3: subset\.group finds no "who"'):
        decoded(source, None, subset=subset)
