import json
import re
from pathlib import Path

import numpy as np

from tests.helpers import write
from tests.support.detection import write_yolo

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


def test_inspect_looks_at_few_samples_of_huge_or_slow_data(act, virtual_time):
    arguments = "action=inspect", "source=synthetic", f"source.size={10**11}", "action.json=true"
    assert json.loads(act(*arguments))["looked_at"] <= 2000
    assert json.loads(act(*arguments, "source.delay=0.3", "loader.batch_size=1"))["looked_at"] < 10


def test_inspect_reports_what_it_found_before_a_batch_fails(act):
    write("rows/1.npy", np.zeros((2, 3)))
    write("rows/2.npy", np.zeros((2, 5)))
    assert "[varies] float64" in act("action=inspect", "source=npy", "source.path=rows", code=1)
    assert "pad" in act.err


def test_inspect_suggests_a_type_that_loses_nothing(act):
    path = write("t.csv", "time,my share\n1700000000.25,0.5\n1700000050.25,0.25")
    output = act("action=inspect", "source=csv", f"source.path={path}")
    assert "source.types.time=float64" in output
    assert '"my share": float32' in output


def test_inspect_and_check_show_decoded_fields_and_doubts(act):
    for split in ("train", "test"):
        write(f"data/{split}/1.png", np.zeros((4, 5, 3), np.uint8))
    config = write("my.yaml", "source: {type: files, fields: {image: data}}\ndecode: {image: {}}")
    report = json.loads(act(config, "action=inspect", "action.json=true"))
    assert report["fields"]["image"] == {"type": "uint8", "shape": [4, 5, 3]}
    (doubt,) = report["doubts"]
    assert "folders test, train together" in doubt
    assert "doubts     source.fields.image takes" in act(config, "action=inspect")
    output = act(config, "action=check")
    assert f"Doubt: {doubt}" in output
    assert "No faults in 2 samples, and 1 doubt." in output


def test_inspect_gives_the_shape_of_boxes(act):
    write_yolo("y", {"a": "0 0.5 0.5 0.2 0.2", "b": ""})
    write("y/data.yaml", "train: images/train\nnames: [cat]")
    output = act("dataset=yolo", "source.path=y", "action=inspect")
    assert "[2, varies, 4] float32" in output
