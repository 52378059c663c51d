import re
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.helpers import noise, write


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
    output = act("action=check", f"source._target_={__name__}.Odd", *arguments, code=1)
    assert sorted(set(map(int, re.findall(r"Sample (\d+)", output)))) == [7, 27, 47]


def failing_stream():
    yield from ({"x": np.nan if number == 5 else 0.0} for number in range(100))
    raise KeyError


def test_check_keeps_its_findings_when_a_stream_fails_and_allows_nulls(act):
    output = act("action=check", f"source._target_={__name__}.failing_stream", code=1)
    assert "Sample 5: " in output
    assert "failed after 100 samples" in act.err
    act("action=check", "source=jsonl", f"source.path={write('a.jsonl', NULLABLE)}")


NULLABLE = '{"v": null}\n{"v": 1}\n{"v": 2}'


def test_check_names_stated_lengths_that_do_not_fit_the_budget(act):
    path = write("a.tsv", "seconds\tname\n2\ta\n1.23456\tb\n7.5\tc\n-1\td\n")
    budget = "loader.max_tokens=5", "loader.length_of=seconds"
    output = act("action=check", "source=tsv", f"source.path={path}", *budget, code=1)
    assert re.findall(r'line (\d): "seconds" is (\S+)', output) == [("4", "7.5,"), ("5", "no")]
