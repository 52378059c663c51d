import base64
import io
import json
import re
import sys
import time
import unicodedata
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import column, loader_of, noise, numbers, write
from PIL import Image

import pipelines
from pipelines.assembly.pipeline import assemble
from pipelines.cli import main
from pipelines.core import progress
from pipelines.diagnostics.profiling import profile
from pipelines.diagnostics.verdict import verdict


@pytest.fixture
def act(capfd, monkeypatch):
    """The command line in this process, which spares importing torch for each call."""

    def act(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["pipelines", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        out, act.err = capfd.readouterr()
        assert exit.value.code == code, out + act.err
        return out

    return act


def columns_of(line):
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in line)


TABLE = "id;price;code;kind;text\n" + "".join(
    f"{n};{'' if n == 5 else f'{n},5'};00{n};{'ab'[n % 4 == 0]};{'한' * (n + 1)}\n"
    for n in range(101)
)


def test_inspect_describes_a_table(act):
    arguments = ["action=inspect", "source=csv", f"source.path={write('t.csv', TABLE)}"]
    arguments += ["sharding.world_size=3", "sharding.tail=uneven"]
    report = json.loads(act(*arguments, "action.json=true"))
    assert report["source"]["bytes"] == Path("t.csv").stat().st_size
    assert (report["source"]["delimiter"], report["source"]["encoding"]) == ("';'", "utf-8")
    assert (report["samples"], report["steps"]) == (101, [2, 1, 1])
    assert report["fields"]["kind"]["counts"] == {"a": 75, "b": 26}
    assert report["fields"]["text"]["percentiles"]["characters"] == [1, 51, 91, 100, 101]
    assert [each["values"]["id"] for each in report["first"]] == ["0", "1", "2"]
    output = act(*arguments)
    suggested = re.findall(r"source\.\w+\.\w+=\w+", output)
    assert suggested == [
        "source.types.id=int64",
        "source.types.price=float32",
        "source.fill.price=0",
    ]
    assert "price  [32] float32" in act(*arguments, *suggested)


def test_inspect_shows_pictures_before_and_after_the_transforms(act):
    report = json.loads(act("action=inspect", "dataset=images", "action.json=true"))
    assert report["fields"]["image"]["shape"] == [None, None, 3]
    assert report["batch"]["image"] == {"shape": [32, 3, 224, 224], "dtype": "float32"}
    assert report["classes"]["counts"] == {"hexagon": 64, "square": 64, "triangle": 64}


def test_inspect_looks_at_few_samples_of_huge_or_slow_data(act):
    arguments = "action=inspect", "source=synthetic", f"source.size={10**11}", "action.json=true"
    assert json.loads(act(*arguments))["looked_at"] <= 2000
    assert json.loads(act(*arguments, "source.delay=0.3", "loader.batch_size=1"))["looked_at"] < 10


def test_inspect_reports_what_it_found_before_a_batch_fails(act):
    write("rows/1.npy", np.zeros((2, 3)))
    write("rows/2.npy", np.zeros((2, 5)))
    assert "[varies] float64" in act("action=inspect", "source=npy", "source.path=rows", code=1)
    assert "pad" in act.err


def test_check_lists_every_fault_with_its_place(act):
    rows = [f"{n}\t1.5" for n in range(3000)]
    rows[10], rows[11], rows[2000], rows[2999] = "x\t1", "7", "5\tnan", "6\t-inf"
    path = write("t.tsv", "\n".join(["id\tv", *rows]))
    arguments = (
        "action=check",
        "source=tsv",
        f"source.path={path}",
        "source.types={id:int64,v:float32}",
    )
    *faults, total = act(*arguments, "dataset=wiki_passages", code=1).splitlines()
    assert [re.search(r"line (\d+)", fault)[1] for fault in faults] == ["12", "13", "2002", "3001"]
    assert '"x" is not an int64' in faults[0]
    assert '"v" holds 1 NaN or infinite value' in faults[2]
    assert total == "4 faults in 3,000 samples."
    assert act("action=check", "dataset=translation") == "No faults in 3,000 samples.\n"


def test_check_goes_through_the_transforms_and_sees_what_cannot_be_stacked(act):
    for number in range(8):
        write(f"p/{number}.png", noise(*{3: (4, 4), 6: (9, 9)}.get(number, (8, 8))))
    write("p/1.png", b"no picture")
    arguments = "action=check", "source=images", "source.path=p"
    cropped = act(*arguments, "transforms.center_crop.size=8", code=1)
    assert re.findall(r"\d\.png", cropped) == ["1.png", "3.png"]
    assert '6.png: "image" has the shape (9, 9, 3), but most often' in act(*arguments, code=1)


def test_check_names_samples_over_the_budget_and_every_faulty_file(act):
    path = write("a.txt", "a\tb\n" + "a" * 99 + "\tb\n")
    output = act(
        "action=check", "dataset=translation", f"source.path={path}", "loader.max_tokens=9", code=1
    )
    assert 'line 2: "source" has 99 elements' in output
    for number in range(30):
        write(f"rows/{number}.npy", Path(write("whole.npy", np.zeros((4, 4)))).read_bytes()[:-8])
    act("action=check", "source=npy", "source.path=rows", code=1)
    assert len(set(re.findall(r"\d+\.npy", act.err))) == 30


class Odd:
    def __init__(self, kind):
        self.kind = kind

    def __len__(self):
        return 60

    def __getitem__(self, index):
        odd = index % 20 == 7
        return {
            "nested": {"a": {"b": np.zeros(2 + odd)}},
            "own mask": {"x": np.zeros(2 + odd), "x_mask": np.zeros(2 + odd, bool)},
            "bfloat16": {"x": torch.tensor([np.nan if odd else 0], dtype=torch.bfloat16)},
            "unequal": {"a": [1] * (1 + index), "b": [1] * (1 + index + odd)},
            "long": {"a": np.ones((9 + 8 * odd, 1 + index % 2))},
            "fields": {"a": 1, **({"b": 1} if odd else {})},
        }[self.kind]


@pytest.mark.parametrize(
    "arguments",
    [
        ["source.kind=nested"],
        ["source.kind=own mask"],
        ["source.kind=bfloat16"],
        ["source.kind=fields"],
        ["source.kind=unequal", "loader.pack=99"],
        ["source.kind=long", "loader.max_tokens=20", "transforms.pad={multiple_of:8,axes:2}"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_check_finds_just_the_samples_that_training_would_trip_over(act, arguments):
    output = act("action=check", "source._target_=test_diagnostics.Odd", *arguments, code=1)
    assert sorted(set(map(int, re.findall(r"Sample (\d+)", output)))) == [7, 27, 47]


def failing_stream():
    yield from ({"x": np.nan if number == 5 else 0.0} for number in range(100))
    raise KeyError


def test_check_keeps_its_findings_when_a_stream_fails_and_allows_nulls(act):
    output = act("action=check", "source._target_=test_diagnostics.failing_stream", code=1)
    assert "Sample 5: " in output
    assert "failed after 100 samples" in act.err
    act("action=check", "source=jsonl", f"source.path={write('a.jsonl', NULLABLE)}")


NULLABLE = '{"v": null}\n{"v": 1}\n{"v": 2}'


def test_inspect_suggests_a_type_that_loses_nothing(act):
    path = write("t.csv", "time,my share\n1700000000.25,0.5\n1700000050.25,0.25")
    output = act("action=inspect", "source=csv", f"source.path={path}")
    assert "source.types.time=float64" in output
    assert '"my share": float32' in output


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def pictures(self):
        return [
            np.array(Image.open(io.BytesIO(base64.b64decode(link.split(",")[1]))))
            for link in self.links
        ]


def test_a_preview_is_the_batch_that_training_saw(act):
    arguments = ["dataset=images", "loader.batch_size=5", "loader.with_index=true", "seed=3"]
    arguments += [
        "sharding.rank=1",
        "sharding.world_size=2",
        "transforms.random_flip.before=to_tensor",
    ]
    loader = pipelines.load(*arguments, "loader.workers=2")
    loader.set_epoch(2)
    expected = list(loader)[4]
    arguments += ["action=preview"]
    output = act(*arguments, "action.epoch=2", "action.step=4", "action.out=b.pt")
    assert torch.equal(torch.load("b.pt")["image"], expected["image"])
    places = [loader.source.locate(index) for index in expected["_index"].tolist()]
    assert re.findall(r"\w+/\d+\.jpg", output) == ["/".join(Path(p).parts[-2:]) for p in places]

    from_the_start = f"action.step={2 * len(loader) + 4}"
    act(*arguments, from_the_start, "transforms.normalize={}", "action.out=b.html")
    pixels = (expected["image"] * 255).round().byte().permute(0, 2, 3, 1).numpy()
    assert np.array_equal(Page("b.html").pictures(), pixels)
    assert "Epoch 2, step 4, rank 1 of 2" in Page("b.html").text
    act(*arguments, from_the_start, "transforms.normalize={}", "action.out=b.png")
    assert pixels[0, 100].tobytes() in np.array(Image.open("b.png")).tobytes()


def test_a_preview_shows_masks_and_labels(act):
    write("s/images/1.png", noise(8, 8))
    write("s/masks/1.png", np.eye(8, dtype=np.uint8))
    write("s/labels.csv", "file,label\n1.png,बिल्ली\n")
    for out in ("m.png", "m.html"):
        act("action=preview", "source=images", "source.path=s", f"action.out={out}")
    _, mask = Page("m.html").pictures()
    assert np.array_equal(mask[..., 0] != mask[..., 2], np.eye(8))
    assert "बिल्ली" in Page("m.html").text


MARKUP = '</dd><script>alert("नमस्ते 안녕")</script><img src=x>&amp;'


def test_data_in_a_page_stays_text(act):
    path = write("<b>.jsonl", json.dumps({"<i>": MARKUP, "t": MARKUP}))
    arguments = "action=preview", "source=jsonl", f"source.path={path}", "action.out=t.html"
    act(*arguments, "transforms.tokenize={tokenizer:bytes,fields:t}", "loader.pack=256")
    page = Page("t.html")
    assert not page.tags & {"script", "img", "i"}
    assert page.text.count(MARKUP) == 2
    assert "<b>.jsonl, line 1" in page.text


def test_a_preview_shows_the_datas_own_masks_and_the_rest_of_a_bad_batch(act):
    path = write("a.jsonl", '{"t": [10, 20, 30], "t_mask": [1, 1, 0]}\n{oops')
    act("action=preview", "source=jsonl", f"source.path={path}", "action.out=a.html", code=1)
    assert all(part in Page("a.html").text for part in ("[10 20 30]", "[1 1 0]", "line 2: this is"))


def test_a_preview_that_cannot_be_made_says_why(act):
    for arguments, message in (
        (["action.out=b.png"], "action.out=b.html"),
        (["action.out=b.txt"], ".png, .html"),
        (["action.epoch=0", "action.step=32"], "no step 32"),
    ):
        act("action=preview", "source=synthetic", *arguments, code=2)
        assert message in act.err


class Planted:
    def __init__(self, seconds):
        self.seconds = seconds

    def __call__(self, value):
        time.sleep(self.seconds)
        return value


@pytest.mark.parametrize("execution", [{"workers": 0}, {"workers": 2, "mode": "process"}])
@pytest.mark.parametrize(
    ("stage", "named"),
    [
        ("read", "bottleneck is reading"),
        ("first", r'bottleneck is the transform "transforms\[0\]"'),
        ("second", r'bottleneck is the transform "transforms\[1\]"'),
        ("collate", "bottleneck is collating"),
        ("train", "the training step is the bottleneck"),
    ],
)
def test_the_verdict_names_a_planted_bottleneck(stage, named, execution):
    def seconds(name):
        return (0.3 if name == "train" else 0.06) * (stage == name)

    source = {"type": "synthetic", "delay": seconds("read")}
    config = {"source": source, "loader": {"batch_size": 1, "progress": False, **execution}}
    transforms = [Planted(seconds("first")), Planted(seconds("second"))]
    pipeline = assemble(config, None, transforms, Planted(seconds("collate")))
    sentence = verdict(profile(pipeline, seconds("train") or 0.005, 4, 10), pipeline, cores=2)
    assert re.search(named, sentence)
    assert ("try loader.workers=" in sentence) == (stage != "train")


def test_the_verdict_sees_a_loop_starved_of_the_gil_and_workers_starved_of_steps():
    def spin(sample):
        end = time.thread_time() + 0.03
        while time.thread_time() < end:
            pass
        return sample

    def verdict_for(transform, **options):
        config = {"source": {"type": "synthetic"}, "loader": {"batch_size": 1, **options}}
        pipeline = assemble(config, None, [transform])
        return verdict(profile(pipeline, 0.002, 20, 10), pipeline, cores=2)

    assert "keeps up" not in verdict_for(spin, workers=8, mode="thread")
    assert "try loader.prefetch=16" in verdict_for(
        Planted(0.02), workers=8, mode="thread", prefetch=1
    )


def test_decoding_is_blamed_for_itself_and_the_advice_is_a_valid_override():
    Image.fromarray(noise(1200, 1200)).save("big.jpg", quality=98)
    transforms = {"center_crop": {"size": 16}, "random_flip": {}, "to_tensor": {}}
    config = {"source": {"type": "images", "path": "big.jpg"}, "transforms": transforms}
    pipeline = assemble(config | {"loader": {"workers": 1}})
    found = profile(pipeline, 0, 3, 10)
    assert "bottleneck is decoding pictures" in verdict(found, pipeline, cores=1)
    busy = replace(found, stats={**found.stats, "seconds": found.batch_seconds / 99})
    assert "try transforms.cache.before=random_flip," in verdict(busy, pipeline, cores=1)


def test_a_profile_writes_a_page_and_a_trace(act):
    arguments = (
        "source=synthetic",
        "source.delay=0.0005",
        "loader.workers=3",
        "action.max_batches=12",
    )
    output = act("action=profile", *arguments, "action.step_time=0.001", "action.out=out/p.html")
    assert "bottleneck is reading" in " ".join(output.split())
    page = Page("out/p.html")
    assert all(lane in page.text for lane in ("training loop", "worker 1", "worker 3"))
    assert not page.links
    events = json.loads(Path("out/p.trace.json").read_text())["traceEvents"]
    reads = [event for event in events if event["name"] == "read"]
    assert len(reads) == 13
    assert min(event["dur"] for event in reads) >= 16_000
    assert len({event["tid"] for event in reads}) == 3
    assert {"wait", "training step", "collate"} <= {event["name"] for event in events}


@pytest.mark.parametrize("execution", [{}, {"workers": 2, "mode": "process"}])
def test_stats_count_and_timing_changes_no_batch(execution):
    source, transforms = (
        {"type": "images", "path": "sample://images"},
        {"random_resized_crop": {"size": 8}},
    )
    plain, timed = (
        loader_of(source, transforms, split="val", timing=t, **execution) for t in (False, True)
    )
    assert column(list(plain), "image") == column(list(timed), "image")
    assert "stages" not in plain.stats()
    assert {"read", "decode", "random_resized_crop", "collate"} <= timed.stats()["stages"].keys()


def test_stats_tell_waiting_from_training():
    loader = loader_of(
        {"type": "synthetic", "size": 10, "delay": 0.01}, None, {"tail": "pad"}, batch_size=4
    )
    for _ in loader:
        time.sleep(0.02)
    stats = json.loads(json.dumps(loader.stats(reset=True)))
    assert [stats[name] for name in ("batches", "samples", "padding", "mode")] == [
        3,
        10,
        2,
        "inline",
    ]
    assert stats["waiting_seconds"] >= 0.12
    assert stats["seconds"] - stats["waiting_seconds"] >= 0.06
    assert loader.stats()["batches"] == numbers(1).stats()["samples_per_second"] == 0


def test_tune_prints_overrides_that_help(act):
    arguments = "source=synthetic", "source.delay=0.001", "loader.workers=0"
    best = act("action=tune", *arguments, "action.seconds=4").splitlines()[-1].split()
    with pipelines.load(*arguments, *best) as loader:
        assert loader.stats()["workers"] >= 4
    assert "Time ran out" in act("action=tune", *arguments, "action.seconds=0.01")


def a_stream():
    yield from ((np.full((9, 9, 3), n, np.uint8), n) for n in range(50))


def write_sources():
    from test_checks import write_every_format

    write_every_format()
    write("stream.yaml", "source: {_target_: test_diagnostics.a_stream}")
    write(
        "dataset.yaml",
        "source: {_target_: torchvision.datasets.FakeData, size: 40, image_size: [3, 8, 8]}",
    )
    write(
        "mix.yaml",
        "source: {type: mix, sources: {a: {type: tsv, path: a.tsv}, b: {type: csv, path: a.csv}}}",
    )


@pytest.mark.parametrize(
    "source",
    [
        *(
            [f"source={name}", "source.path=."]
            for name in ("npy", "tsv", "jsonl", "text", "parquet", "hdf5", "tar")
        ),
        *([f"{name}.yaml"] for name in ("stream", "dataset", "mix")),
        *([f"dataset={name}"] for name in ("wiki_passages", "translation")),
    ],
    ids=lambda source: source[0],
)
def test_every_action_works_on_every_source_within_80_columns(act, source):
    write_sources()
    for action in (
        ["action=run"],
        ["action=inspect"],
        ["action=check"],
        ["action=preview", "action.out=b.html"],
        ["action=profile", "action.max_batches=2", "action.out=.hidden/p.html"],
        ["action=tune", "action.seconds=0.05"],
    ):
        assert 0 < max(map(columns_of, act(*source, *action).splitlines())) <= 80
        assert "\r" not in act.err


def test_progress_in_a_log_is_whole_lines_at_growing_intervals(capsys, monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock))
    with progress.bar("Epoch 0", unit="batches", total=3600, shown=True) as counter:
        for _ in range(3600):
            counter.n += 1
            counter.refresh()
    lines = capsys.readouterr().err.split("\n")
    assert 10 < len(lines) < 20
    assert lines[-2].startswith("Epoch 0: 100% 3600/3600 [")
