import json
import re
from collections import Counter

import numpy as np
import pytest

import pipelines
from pipelines import ConfigError, DataError
from pipelines.transforms.encoders import BytesEncoder
from tests.helpers import assert_same_batches, column, loader_of, write
from tests.support.token_files import segments_in, write_megatron

WEB, CODE, DOCS = ["ab", "cde", "f"], ["gh", "ijklm"], [[300, 301], [302]]
EXPECTED = sorted([*([*t.encode(), 256] for t in WEB), *(list(t.encode()) for t in CODE), *DOCS])


def to_ids(field, **options):
    return {
        "tokenize": {"tokenizer": "bytes", "fields": field, **options},
        "select": {"fields": {field: "input_ids"}},
    }


@pytest.fixture
def mix(cache):
    write("web.jsonl", "\n".join(json.dumps({"text": text, "url": "u"}) for text in WEB))
    write("code.tsv", "\n".join(["content", *CODE]))
    sources = {
        "web": {"type": "jsonl", "path": "web.jsonl", "transforms": to_ids("text", append="eos")},
        "code": {"type": "tsv", "path": "code.tsv", "transforms": to_ids("content")},
        "ready": {"type": "tokens", "path": write_megatron("a", DOCS), "unit": "document"},
    }
    return {"type": "mix", "sources": sources}


@pytest.fixture
def encoded(monkeypatch):
    texts, encode = [], BytesEncoder.encode
    monkeypatch.setattr(
        BytesEncoder, "encode", lambda *given: texts.extend(given[1][0]) or encode(*given)
    )
    return texts


@pytest.mark.parametrize("by", ["samples", "tokens"])
@pytest.mark.parametrize("workers", [{}, {"workers": 2, "mode": "process"}, {"timing": True}])
def test_sources_with_other_fields_meet_after_their_own_transforms(mix, by, workers):
    with loader_of(mix | {"by": by}, pack=8, shuffle=True, batch_size=2, **workers) as loader:
        assert sorted(segments_in(loader)) == EXPECTED


def test_they_stand_between_decode_and_the_shared_transforms():
    paths = [write(f"{name}.txt", name * 2) for name in "ab"]
    sources = {
        name: {"type": "files", "fields": {"text": path}}
        for name, path in zip("ab", paths, strict=True)
    }
    sources["a"]["transforms"] = {"tokenize": {"tokenizer": "bytes", "append": 1}}
    sources["b"]["transforms"] = {
        "tokenize": {"tokenizer": "bytes"},
        "cast": {"dtype": "bool", "only": "eval"},
    }
    config = {"source": {"type": "mix", "sources": sources}, "decode": {"text": {}}}
    (batch,) = pipelines.build(config | {"transforms": {"pad": {"value": 9}}})
    assert batch["text"].tolist() == [[97, 97, 1], [98, 98, 9]]


def test_a_new_corpus_is_the_only_one_that_is_measured_and_tokenised(cache, encoded, capsys):
    def run(**sources):
        sections = {name: {"type": "text", "path": path} for name, path in sources.items()}
        transforms = {"tokenize": {"tokenizer": "bytes"}, "cache": {}}
        encoded.clear()
        list(
            loader_of(
                {"type": "mix", "by": "tokens", "sources": sections},
                transforms,
                pack=8,
                progress="auto",
            )
        )
        return set(encoded), set(re.findall(r"the lengths of (\w+)", capsys.readouterr().err))

    old, new = write("old.txt", "\n".join(WEB)), write("new.txt", "\n".join(CODE))
    assert run(old=old) == (set(WEB), {"old"})
    assert run(new=new, old=old) == (set(CODE), {"new"})


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_cache_step_tells_the_sources_transforms_apart(mix, encoded, is_shared):
    def run():
        encoded.clear()
        return sorted(segments_in(loader_of(mix, {"cache": {}} if is_shared else None, pack=8)))

    for name in () if is_shared else ("web", "code"):
        mix["sources"][name]["transforms"]["cache"] = {}
    assert run() == EXPECTED
    mix["sources"]["code"]["transforms"]["tokenize"]["prepend"] = 7
    assert [7, *b"gh"] in run()
    assert "ijklm" in encoded
    assert "cde" not in encoded


def test_a_filter_measures_after_them(mix):
    config = {"source": mix, "subset": {"where": "len(input_ids) == 2"}, "loader": {"workers": 0}}
    assert sorted(column(pipelines.build(config), "input_ids")) == [
        e for e in EXPECTED if len(e) == 2
    ]


def noise(sample, rng):
    return sample | {"noise": rng.random()}


def test_their_draws_do_not_depend_on_the_batch(mix):
    for section in mix["sources"].values():
        section["transforms"] = {
            "noise": {"_target_": f"{__name__}.noise"},
            "select": {"fields": "noise"},
        }
    single, whole = (column(loader_of(mix, batch_size=size), "noise") for size in (1, 9))
    assert single == whole
    assert len(set(whole)) == 7


class WithOwnOption:
    def __init__(self, transforms):
        self.items = [{"value": transforms}]

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return self.items[index]


def test_a_dataset_keeps_an_option_of_that_name():
    sources = {"a": {"_target_": f"{__name__}.WithOwnOption", "transforms": 5}}
    assert column(loader_of({"type": "mix", "sources": sources}), "value") == [5]


@pytest.mark.parametrize(
    ("transforms", "message"),
    [
        (None, r'"code" has the fields content, but "web" has input_ids'),
        ({"tokenise": {}}, r'source\.sources\.code: There is no transform "tokenise"'),
        (
            {"tokenize": {"tokeniser": "a"}},
            r"sources\.code\.transforms\.tokenize\.tokeniser is not",
        ),
        (to_ids("text"), r'sources\.code\.transforms\.tokenize\.fields: there is no field "text"'),
        ({"pad": {}}, r"sources\.code\.transforms\.pad would pad only a part"),
        (["tokenize"], r"sources\.code\.transforms is \['tokenize'\]"),
    ],
)
def test_a_fault_is_found_at_the_start_and_named_by_its_key(mix, transforms, message):
    mix["sources"]["code"]["transforms"] = transforms
    with pytest.raises(ConfigError, match=message):
        loader_of(mix | {"weights": {"web": 1, "code": 0, "ready": 0}})


def test_a_bad_sample_is_named_and_can_be_skipped(mix):
    write("web.jsonl", '{"text": "ab"}\n{"text": null}')
    with pytest.raises(DataError, match=r"web\.jsonl, line 2"):
        list(loader_of(mix, {"pad": {}}))
    assert len(column(loader_of(mix, {"pad": {}}, on_error="skip"), "input_ids")) == 5


def test_the_actions_work_on_such_a_mix(mix, act):
    mix |= {
        "weights": {"web": 1, "code": 1},
        "stages": [{"at": 7, "weights": {"ready": 1}}],
        "size": 4,
    }
    config = {"source": mix, "collate": {"type": "causal_lm"}, "loader": {"pack": 8}}
    path = write("a.yaml", json.dumps(config))
    report = json.loads(act(path, "action=inspect", "action.json=true"))
    assert "its shares of the tokens will be: web 46.2%, code 53.8%" in report["doubts"][0]
    first, second = (stage["sources"] for stage in report["mix"])
    assert [(each["tokens"], each["share"], each["passes"]) for each in first] == [
        (9, 0.5, pytest.approx(2 / 3)),
        (7, 0.5, 1),
        (3, 0, 0),
    ]
    assert [each["token_share"] for each in second] == [0, 0, 1]
    assert Counter(act(path, "action=inspect", "source.by=tokens").split())["50%"] >= 2
    assert "tokens will be" not in act.err
    assert "7 samples" in act(path, "action=check", "source.by=tokens")
    assert "web.jsonl" in act(path, "action=preview")
    assert_same_batches(
        list(pipelines.load(path)), list(pipelines.load(path, "loader.timing=true"))
    )


def test_a_field_keeps_one_type_in_all_batches():
    sources = {
        name: {"type": "npy", "path": write(f"{name}.npy", np.ones((2, 3), name))}
        for name in ("int16", "float32")
    }
    sources["int16"]["transforms"] = {"select": {"fields": "data"}}
    batches = loader_of({"type": "mix", "sources": sources}, batch_size=1)
    assert [str(batch["data"].dtype) for batch in batches] == ["torch.float32"] * 4
