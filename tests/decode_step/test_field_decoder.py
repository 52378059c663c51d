import os
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

import pipelines
from pipelines import ConfigError, DataError, register
from pipelines.storage.local.local_store import LocalStore
from pipelines.storage.stored_content import StoredContent
from tests.helpers import Arrays, assert_same_batches, column, loader_of, noise, write
from tests.support.decoding import decoded, encoded, manifest
from tests.support.stores import new_store

PIXELS = noise(6, 8)


def captions(folder="data", count=3):
    for number in range(count):
        write(f"{folder}/texts/{number}.txt", f"{folder} {number}")
    return manifest(f"{folder}/m.jsonl", [{"text": f"texts/{n}.txt"} for n in range(count)])


@pytest.mark.parametrize(
    "value",
    [
        lambda: encoded(PIXELS),
        lambda: write("a.png", PIXELS),
        lambda: {"bytes": encoded(PIXELS), "path": "gone.png"},
        lambda: {"bytes": None, "path": write("a.png", PIXELS)},
        lambda: Image.fromarray(PIXELS),
        lambda: np.frombuffer(encoded(PIXELS), np.uint8),
        lambda: PIXELS,
    ],
)
def test_every_form_of_a_value_gives_the_same_picture(value):
    (batch,) = decoded(Arrays(image=[value()]), {"image": {}})
    assert np.array_equal(batch["image"][0], PIXELS)


def test_a_jpeg_from_a_manifest_or_parquet_is_decoded_as_one_from_a_folder():
    """At a reduced size, which shows that the geometry got there before the decoding."""
    ramp = np.add.outer(np.arange(1600), np.arange(1600))[..., None] * [1, 3, 7] % 256
    data = encoded(ramp.astype(np.uint8), "JPEG")
    write("pictures/a.jpg", data)
    pq.write_table(pa.table({"image": [{"bytes": data, "path": "a.jpg"}]}), "a.parquet")
    scale = {"scale": {"size": 64}}
    expected = list(loader_of({"type": "images", "path": "pictures"}, scale))
    listed = manifest("m.jsonl", [{"image": "pictures/a.jpg"}])
    for source in (listed, {"type": "parquet", "path": "a.parquet"}):
        assert_same_batches(list(decoded(source, {"image": {}}, scale)), expected)
    (whole,) = decoded(listed, {"image": {"reduced_decoding": False}}, scale)
    assert not torch.equal(whole["image"], expected[0]["image"])


def test_a_path_starts_at_the_file_of_its_row_also_in_a_mix():
    one, other = captions("one", 2), captions("other", 1)
    both = {"type": "jsonl", "path": [one["path"], other["path"]]}
    for source in (both, {"type": "mix", "sources": {"a": one, "b": other}}):
        assert sorted(column(decoded(source, {"text": {}}), "text")) == [
            "one 0",
            "one 1",
            "other 0",
        ]
    rooted = decoded(other, {"text": {"root": "one"}})
    os.chdir("other")
    assert column(rooted, "text") == ["one 0"]


def test_from_keeps_its_field_reaches_into_records_and_follows_earlier_entries():
    write("7.json", '{"parts": [{"file": "a"}, {"file": "b"}]}')
    write("a.txt", "A"), write("b.txt", "B")
    decode = {
        "meta": {"type": "json", "from": "id", "suffix": ".json"},
        "texts": {"type": "text", "from": "meta.parts.file", "suffix": ".txt"},
        "last": {"type": "value", "from": "meta.parts.1.file"},
    }
    (batch,) = decoded(manifest("m.jsonl", [{"id": 7}]), decode)
    assert (batch["id"].tolist(), batch["texts"], batch["last"]) == ([7], [["A", "B"]], ["b"])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("texts/11.txt", r"line 1: .*11.txt does not exist. The nearest name is 1.txt"),
        ("texts/1", r"1.txt does, which decode.text.suffix=.txt would find"),
        ("data/texts/1.txt", r"has it, so set decode.text.root=/"),
        (None, r'line 1: "text" is null'),
        ("", "which is no path"),
        ("s4://bucket/1.txt", 'the scheme "s4" is unknown'),
    ],
)
def test_a_value_that_leads_to_no_file_is_a_bad_sample(value, message):
    captions()
    source = manifest("data/bad.jsonl", [{"text": value}, {"text": "texts/2.txt"}])
    with pytest.raises(DataError, match=message):
        list(decoded(source, {"text": {}}))
    skipping = decoded(source, {"text": {}}, on_error="skip", max_bad_share=1)
    assert column(skipping, "text") == ["data 2"]


@pytest.mark.parametrize(
    ("decode", "message"),
    [
        ({"caption": {}}, "decode.caption needs a type"),
        ({"text": {"type": "txt"}}, 'Did you mean "text"'),
        ({"text": {"form": "x"}}, 'decode.text.form is not an option. Did you mean "from"'),
        ({"text": {"from": "texts"}}, 'decode.text.from: there is no field "texts"'),
        ({"text": {"root": "nowhere"}}, "decode.text.root: .*nowhere is no folder"),
    ],
)
def test_a_faulty_section_is_named(decode, message):
    with pytest.raises(ConfigError, match=message):
        list(decoded(captions(), decode))


def test_a_number_names_no_file():
    with pytest.raises(DataError, match="is neither a path nor bytes"):
        list(decoded(Arrays(text=[3]), {"text": {}}))


def test_overrides_and_eval_reach_the_section():
    write("a.png", PIXELS)
    path = manifest("m.jsonl", [{"image": "a.png"}])["path"]
    text = f"source: {{type: jsonl, path: {path}}}\ndecode: {{image: {{}}}}\n"
    write("my.yaml", text + "eval: {decode: {image: {color: rgba}}}")

    def first(*overrides):
        return next(iter(pipelines.load("my.yaml", "loader.workers=0", *overrides)))["image"]

    assert first("decode.image.color=gray").shape == (1, 6, 8, 1)
    assert first("split=val").shape == (1, 6, 8, 4)
    assert first("decode.image=null") == first("decode=null") == ["a.png"]
    write("my.yaml", text + "eval: {decode: {image: {colour: rgba}}}")
    with pytest.raises(ConfigError, match=r"eval\.decode\.image\.colour is not an option"):
        first()


@pytest.mark.usefixtures("own_registry")
def test_a_function_is_a_decoder_and_may_take_options_and_the_sample():
    @register.decoder("part")
    def part(content, sample, length: int = 1):
        return content.read(sample["start"], length), content.size

    write("a.bin", b"abcdef")
    source = manifest("m.jsonl", [{"part": "a.bin", "start": 2}, {"part": "a.bin", "start": 5}])
    (batch,) = decoded(source, {"part": {"length": 2}})
    assert batch["part"] == [(b"cd", 6), (b"f", 6)]


@pytest.mark.parametrize("mode", ["thread", "process"])
def test_workers_give_the_same_batches(mode):
    source = captions(count=9)
    made = [
        list(decoded(source, {"text": {}}, batch_size=2, shuffle=True, **options))
        for options in ({}, {"workers": 2, "mode": mode})
    ]
    assert_same_batches(*made)


def test_a_stream_is_decoded():
    stream = ({"text": write(f"{n}.txt", str(n))} for n in range(3))
    assert column(decoded(stream, {"text": {}}), "text") == ["0", "1", "2"]


def test_no_cache_outlives_a_change_to_a_file_that_a_row_names():
    source, tokens = captions(), {"tokenize": {"tokenizer": "bytes"}}

    def run():
        cached = column(decoded(source, {"text": {}}, {"cache": {}}), "text")
        return cached, len(decoded(source, {"text": {}}, tokens, max_tokens=20))

    assert run() == (["data 0", "data 1", "data 2"], 1)
    write("data/texts/1.txt", "now far longer")
    assert run() == (["data 0", "now far longer", "data 2"], 2)


def test_a_start_looks_up_each_named_file_once_for_all_caches(monkeypatch):
    source, looked_up, stat = captions(), [], LocalStore.stat

    def noting(store, path):
        looked_up.append(path)
        return stat(store, path)

    monkeypatch.setattr(LocalStore, "stat", noting)
    transforms = {"tokenize": {"tokenizer": "bytes"}, "cache": {}}
    decoded(source, {"text": {}}, transforms, subset={"where": "len(text) > 0"}, max_tokens=20)
    assert looked_up.count(os.path.abspath("data/texts/1.txt")) == 1


def test_classes_are_those_of_the_decoded_field():
    rows = [{"label": write(f"{n}.txt", "rare" if n < 2 else "usual")} for n in range(20)]
    loader = decoded(manifest("m.jsonl", rows), {"label": {"type": "text"}}, balance="label")
    assert column(loader, "label").count("rare") == 10


@pytest.mark.parametrize(
    ("start", "length"), [(2, 3), (2, None), (2, 0), (4, 9), (9, 1), (9, None), (1, 2**60)]
)
def test_a_range_of_a_file_is_that_of_its_bytes(start, length):
    stored = StoredContent(new_store(), write("a.bin", b"abcdef"))
    assert stored.read(start, length) == b"abcdef"[start:][:length]


@pytest.mark.parametrize("form", [bytes, lambda data: {"bytes": data, "path": "x.jpg"}])
@pytest.mark.parametrize(
    "steps",
    [{}, {"to_tensor": {}}, {"scale": {"size": 8}, "cache": {}}, {"color_jitter": {"hue": 0.1}}],
)
def test_damage_that_shows_only_in_the_pixels_has_its_place(form, steps, capsys):
    whole = Path(write("a.jpg", noise(64, 64))).read_bytes()
    pictures = [form(data) for data in (whole, whole, whole[:-900])]
    pq.write_table(pa.table({"image": pictures}), "a.parquet")
    config = {"source": {"type": "parquet", "path": "a.parquet"}, "decode": {"image": {}}}
    config |= {"transforms": steps, "loader": {"workers": 0}}
    with pytest.raises(DataError, match=r"^\S+a\.parquet, row 2: \S+ cannot be decoded"):
        list(pipelines.build(config))
    (batch,) = pipelines.build(config, "loader.on_error=skip")
    assert len(batch["image"]) == 2
    assert capsys.readouterr().err.count("a.parquet, row 2") == 1


@pytest.mark.parametrize("kept", [10, -900])
def test_a_bad_member_of_a_shard_is_named_by_its_key(kept):
    whole = Path(write("good.jpg", noise(64, 64))).read_bytes()
    with tarfile.open("s.tar", "w") as shard:
        shard.add("good.jpg")
        shard.add(write("k37.jpg", whole[:kept]))
    source = {"type": "tar", "path": "s.tar", "fields": {"image": "jpg"}}
    with pytest.raises(DataError, match=r's\.tar, record 1: k37: "image" cannot be decoded'):
        list(decoded(source, {"image": {}}))
